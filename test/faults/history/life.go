package history

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// witnessLag is how late a busy machine may let a signal or a death be noted.
const witnessLag = 750 * time.Millisecond

// life is the part of a history that concerns one pod.
type life struct {
	name, node string
	processes  []Process
	orders     []Order
	changes    []Change
	// faults are those of the control plane, the pod's node and the pod itself.
	faults []Fault
	end    time.Time
}

// lives returns the pods that have run anything, by name.
func lives(h History) (all []*life) {
	byName := map[string]*life{}
	for _, p := range h.Processes {
		if byName[p.Pod] == nil {
			byName[p.Pod] = &life{name: p.Pod, end: h.End}
		}
		byName[p.Pod].processes = append(byName[p.Pod].processes, p)
	}
	for _, order := range h.Orders {
		if l := byName[order.Pod]; l != nil {
			l.orders, l.node = append(l.orders, order), cmp.Or(order.Node, l.node)
		}
	}
	for _, change := range h.Store {
		if l := byName[change.Key]; l != nil && change.Resource == Pods && !change.Pod.Mirror {
			l.changes, l.node = append(l.changes, change), change.Pod.Node
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		l := byName[name]
		for _, f := range h.Faults {
			if (f.Node == "" || f.Node == l.node) && (f.Pod == "" || f.Pod == name) {
				l.faults = append(l.faults, f)
			}
		}
		all = append(all, l)
	}
	return all
}

func (l *life) inRole(role Role) []Process {
	return slices.DeleteFunc(slices.Clone(l.processes), func(p Process) bool { return p.Role != role })
}

// lastAlive is when the process died, or else the end of the record.
func (l *life) lastAlive(p Process) time.Time {
	if p.Gone.IsZero() {
		return l.end
	}
	return p.Gone
}

// hit reports whether a fault with the effect overlaps the span.
func (l *life) hit(effect Effect, from, to time.Time) bool {
	return slices.ContainsFunc(l.faults, func(f Fault) bool { return f.Effects&effect != 0 && !f.From.After(to) && !f.To.Before(from) })
}

// destroyed reports whether a fault explains the death of the process.
func (l *life) destroyed(p Process) bool {
	if p.Gone.IsZero() {
		return false
	}
	if l.hit(Destroys, p.Gone.Add(-witnessLag), p.Gone) {
		return true
	}
	return p.Signalled.IsZero() && l.recoversLostStart(p, p.Gone)
}

// recoversLostStart reports whether the agent, at that moment, may have been making up for a start that the runtime lost.
// The daemon must have been killed while it was starting the process, and the agent must act as soon as it can.
func (l *life) recoversLostStart(p Process, moment time.Time) bool {
	return slices.ContainsFunc(l.faults, func(f Fault) bool {
		// A start that is under way goes on without the daemon, so the process may appear a little after the kill.
		duringStart := !f.From.After(p.Started.Add(witnessLag)) && !p.Started.After(sooner(f.From.Add(slack), f.To))
		if f.Effects&KillsRuntime == 0 || !duringStart {
			return false
		}
		back := f.To
		if p.Role == Hook && f.Effects&KillsDocker != 0 {
			back = later(back, p.Started.Add(strayHookFreeze))
		}
		return !moment.Before(f.From) && !moment.After(l.resumedBy(back).Add(slack))
	})
}

// resumedBy is when the agent must have taken up the pod after its runtime came back, given the faults that followed.
func (l *life) resumedBy(back time.Time) time.Time {
	due := back.Add(timeToResume)
	for _, f := range l.faults {
		if f.Effects&(Stalls|SpoilsState) != 0 && !f.From.After(due.Add(slack)) {
			due = later(due, f.To.Add(timeToResume))
		}
	}
	return due
}

// forgot reports whether the agent had to go on without its record of a termination in that span.
func (l *life) forgot(from, to time.Time) bool {
	return l.hit(SpoilsState, from, to) && l.hit(RestartsAgent, from, to)
}

// evicted needs a fault of the node to bear out the control plane's word.
func evicted(c Change, faults []Fault) bool {
	return c.Pod.Evicted && slices.ContainsFunc(faults, func(f Fault) bool {
		return f.Node == c.Pod.Node && f.Pod == "" && f.Effects&(Deafens|Stalls) != 0 && f.From.Before(c.Seen) && f.To.Add(timeToReconnect).After(c.Seen)
	})
}

func (l *life) lost() bool {
	return slices.ContainsFunc(l.changes, func(c Change) bool { return c.Pod.Lost && evicted(c, l.faults) })
}

func (l *life) forced() bool {
	return l.lost() || slices.ContainsFunc(l.orders, func(o Order) bool { return o.Kind == Force })
}

// deletion was asked for between earliest and latest.
type deletion struct {
	earliest, latest time.Time
	grace            time.Duration
}

func (l *life) deletion() (d deletion, asked bool) {
	ordered := slices.IndexFunc(l.orders, func(o Order) bool { return o.Kind == Delete || o.Kind == Force || o.Kind == Unlink })
	stored := slices.IndexFunc(l.changes, func(c Change) bool { return !c.Pod.Deleted.IsZero() || c.Removed })
	switch {
	case ordered >= 0 && l.orders[ordered].Kind == Unlink:
		order := l.orders[ordered]
		return deletion{order.Call, order.Return, order.Grace}, true
	case stored < 0:
		return d, false
	}
	change := l.changes[stored]
	d = deletion{change.Pod.Deleted, change.Seen, change.Pod.Grace}
	// An agent that may have missed a forced deletion only finds the pod gone, and gives it its full period.
	if d.grace == 0 && l.heardBy(d.latest).After(d.latest) {
		d.grace = change.Pod.FullGrace
	}
	if ordered >= 0 && !change.Pod.Evicted {
		d.earliest = later(d.earliest, l.orders[ordered].Call)
	}
	// Only a controller has business to delete a pod unasked.
	return d, ordered >= 0 || change.Pod.App != "" && !change.Pod.Evicted || evicted(change, l.faults)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// sooner takes the zero time as never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
