package history

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// timelineLead is how long before a pod's first line the faults are told.
const timelineLead = 10 * time.Second

// slowStep is how long a lookup or a line must take to be told.
const slowStep = time.Second

// Timeline tells what happened to a pod, or with "" to all, and the faults of that time.
func Timeline(h History, pod string) string {
	var lines []string
	var first, last time.Time
	tell := func(at time.Time, format string, args ...any) {
		if !at.IsZero() {
			lines, first, last = append(lines, clock(at)+" "+fmt.Sprintf(format, args...)), sooner(first, at), later(last, at)
		}
	}
	for _, p := range h.Processes {
		if pod == "" || p.Pod == pod {
			for what, at := range map[string]time.Time{"starts": p.Started, "is signalled": p.Signalled, "finishes": p.Finished, "is gone": p.Gone} {
				tell(at, "%s/%s (%s, process %d) %s", p.Pod, p.Container, p.Role, p.PID, what)
			}
		}
	}
	for _, o := range h.Orders {
		if pod == "" || o.Pod == pod {
			tell(o.Call, "order: %s %s", o.Kind, o.Pod)
		}
	}
	for _, l := range h.Lookups {
		if took := l.Return.Sub(l.Call); (pod == "" || l.Pod == pod) && (l.Problem != "" || took > slowStep) {
			tell(l.Call, "%s looks up a name, for %s %s", l.Pod, took.Round(time.Millisecond), l.Problem)
		}
	}
	for _, l := range h.Lines {
		// Any pod's, as that shows whether the whole machine stood still.
		if took := l.Return.Sub(l.Call); took > slowStep {
			tell(l.Call, "%s prints line %d, for %s", l.Pod, l.Number, took.Round(time.Millisecond))
		}
	}
	for _, c := range h.Store {
		if p := c.Pod; c.Resource == Pods && (pod == "" || c.Key == pod) {
			tell(c.Seen, "revision %d: %s node=%s ready=%t ended=%t evicted=%t lost=%t deleted=%t removed=%t", c.Revision, c.Key, p.Node, p.Ready, p.Ended, p.Evicted, p.Lost, !p.Deleted.IsZero(), c.Removed)
		}
	}
	from, to := first.Add(-timelineLead), last
	for _, f := range h.Faults {
		if to.IsZero() || f.To.After(from) && f.From.Before(to) {
			what := strings.Join(strings.Fields(fmt.Sprintln(f.Kind, f.Detail, f.Node, f.Pod)), " ")
			tell(f.From, "FAULT %s", what)
			tell(f.To, "REPAIRED %s", what)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
