package history

import (
	"maps"
	"slices"
	"time"
)

// Traffic counts what the checkers had to judge.
func Traffic(h History) map[string]int {
	counts := map[string]int{}
	for _, p := range h.Processes {
		switch {
		case p.Role == Hook && !p.Finished.IsZero():
			counts["finished hooks"]++
		case p.Role == Main && !p.Signalled.IsZero() && p.Finished.IsZero() && !p.Gone.IsZero():
			counts["kills at a deadline"]++
		}
		if p.Role == Main {
			counts["container starts"]++
		}
	}
	for _, op := range h.Operations {
		if op.Write && op.Acknowledged {
			counts["acknowledged writes"]++
		}
		counts["reads and writes"]++
	}
	for _, watch := range h.Watches {
		counts["watched changes"] += len(watch.Events)
	}
	for _, c := range h.Store {
		if c.Resource == Pods && c.Removed && !c.Pod.Mirror {
			counts["removed pods"]++
			if c.Pod.Evicted {
				counts["evicted pods"]++
			}
		}
	}
	for _, order := range h.Orders {
		counts["orders: "+string(order.Kind)]++
	}
	counts["lookups"], counts["printed lines"] = len(h.Lookups), len(h.Lines)
	return counts
}

// CheckTraffic requires a least rate of each kind of traffic, over the time under faults.
func CheckTraffic(counts map[string]int, underFaults time.Duration) (found []Breach) {
	perMinute := map[string]float64{
		"container starts": 20, "finished hooks": 10, "kills at a deadline": 4, "removed pods": 10, "acknowledged writes": 60, "watched changes": 100,
		"lookups": 600, "printed lines": 600,
	}
	for _, kind := range slices.Sorted(maps.Keys(perMinute)) {
		if least := max(1, int(perMinute[kind]*underFaults.Minutes())); counts[kind] < least {
			found = append(found, breach(ErrTooLittleTraffic, kind, "%d in %s, and %d are needed", counts[kind], underFaults.Round(time.Second), least))
		}
	}
	return found
}
