package history

import (
	"maps"
	"slices"
	"time"
)

// Lookup is a pod's question for a Service that always exists, sent only once. Problem is empty if it got the right address.
type Lookup struct {
	Pod, Node, Problem string
	Call, Return       time.Time
}

// Line is a numbered line that a pod was told to print. A pod's numbers rise by one. Problem is empty if it could.
type Line struct {
	Pod, Node, Problem string
	Number             int
	Call, Return       time.Time
}

// Fragment stands in a log for text that is no whole line.
const Fragment = 0

func (f Fault) overlaps(node string, effects Effect, from, to time.Time) bool {
	return f.Node == node && f.Effects&effects != 0 && !f.From.After(to) && !f.To.Before(from)
}

// checkLookups excuses only the time without a helper. An agent that is away, and an upgrade, excuse nothing.
func checkLookups(h History) (found []Breach) {
	for _, l := range h.Lookups {
		noHelper := func(f Fault) bool { return f.overlaps(l.Node, KillsHelper, l.Call.Add(-witnessLag), l.Return) }
		if l.Problem != "" && !slices.ContainsFunc(h.Faults, noHelper) {
			found = append(found, breach(ErrNameLost, l.Pod, "at %s: %s", clock(l.Call), l.Problem))
		}
	}
	return found
}

// CheckOutput requires that each pod's log has every line once, whole and in order. The logs are the lines' numbers by pod.
func CheckOutput(h History, logs map[string][]int) (found []Breach) {
	printed := map[string][]Line{}
	for _, line := range h.Lines {
		printed[line.Pod] = append(printed[line.Pod], line)
	}
	for _, pod := range slices.Sorted(maps.Keys(printed)) {
		if b, broken := checkLog(printed[pod], logs[pod], h.Faults); broken {
			found = append(found, b)
		}
	}
	return found
}

func checkLog(lines []Line, log []int, faults []Fault) (_ Breach, broken bool) {
	for _, line := range lines {
		switch {
		case line.Problem != "":
			return breach(ErrOutputNotExact, line.Pod, "it could not print line %d at %s: %s", line.Number, clock(line.Call), line.Problem), true
		case len(log) > 0 && log[0] == line.Number:
			log = log[1:]
		case !mayBeLost(line, faults):
			return breach(ErrOutputNotExact, line.Pod, "in place of line %d from %s, its log has %v", line.Number, clock(line.Call), log[:min(len(log), 3)]), true
		case len(log) > 0 && log[0] == Fragment:
			log = log[1:]
		}
	}
	if len(log) > 0 {
		return breach(ErrOutputNotExact, lines[0].Pod, "its log goes on with %v", log[:min(len(log), 3)]), true
	}
	return Breach{}, false
}

// mayBeLost holds for a line that was on its way while the disk was full, or in a daemon of Docker that was killed.
func mayBeLost(line Line, faults []Fault) bool {
	stored := line.Return
	for _, f := range faults {
		if f.overlaps(line.Node, KillsHelper, line.Call, stored.Add(witnessLag)) && f.To.After(stored) {
			stored = f.To
		}
	}
	return slices.ContainsFunc(faults, func(f Fault) bool {
		if f.overlaps(line.Node, FillsDisk, line.Call, stored.Add(witnessLag)) {
			return true
		}
		f.To = f.From.Add(witnessLag)
		return f.overlaps(line.Node, KillsDocker, line.Call, line.Return.Add(witnessLag))
	})
}
