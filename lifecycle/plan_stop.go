package lifecycle

import (
	"slices"
	"time"

	"berth/runtime"
)

// minSignalToKill is what a container always gets between its stop signal and SIGKILL, unless its grace period is 0.
const minSignalToKill = 2 * time.Second

// beginStop puts a container on the one path of termination. One that is on it already keeps its progress.
func (p *planner) beginStop(c *runtime.Container, stop stopRecord, grace time.Duration) {
	if p.record.Runs[c.ID].Stop.begun() {
		return
	}
	stop.Deadline, stop.PreStop.Due = stop.Began.Add(grace), c.Labels.Stop.PreStop != nil
	if p.drainLimit > 0 {
		stop.Drained = stop.Began.Add(min(p.drainLimit, grace/2))
	}
	p.record = p.record.withRun(c.ID, func(run *runRecord) { run.Stop = stop })
}

// stopWithPod applies the grace period of a deletion, which can bring the deadline of a stop in progress forward but never back.
func (p *planner) stopWithPod(c *runtime.Container, ending stopRecord) {
	asked := p.wish.grace
	if !asked.asked || !p.terminating() {
		p.beginStop(c, ending, c.Labels.Stop.GracePeriod)
		return
	}
	forced := asked.period == 0
	if forced && c.Labels.Stop.GracePeriod > 0 {
		// As with the kubelet, a forced deletion still sends the stop signal.
		asked.period = minSignalToKill
	}
	p.beginStop(c, ending, asked.period)
	p.record = p.record.withRun(c.ID, func(run *runRecord) {
		run.Stop.Deadline = earliest(run.Stop.Deadline, ending.Began.Add(asked.period))
		run.Stop.PreStop.Due = run.Stop.PreStop.Due && !forced
	})
}

func (p *planner) continueStop(c *runtime.Container, stop stopRecord) {
	kind, until := stop.next(p.now)
	if kind == stepSignal && p.awaitsTurn(c, stop) {
		kind, until = "", stop.Deadline
	}
	if kind != "" {
		p.add(stepFor(kind, c))
	}
	p.wakeAt(until)
	p.plan.unready[c.Labels.Name] = "stopping, as " + stop.Detail
}

// awaitsTurn holds back a sidecar's signal while a container that started after it still runs, until the deadline.
func (s situation) awaitsTurn(c *runtime.Container, stop stopRecord) bool {
	place := c.Labels.Stop.Sidecar
	return place > 0 && stop.Cause.wholePod() && s.now.Before(stop.Deadline) && slices.ContainsFunc(s.observed.Containers, func(other runtime.Container) bool {
		return other.State == runtime.Running && (other.Labels.Stop.Sidecar == 0 || other.Labels.Stop.Sidecar > place)
	})
}

// next returns the step that is due, if any, and when that changes by the clock.
func (s stopRecord) next(now time.Time) (kind stepKind, until time.Time) {
	switch {
	case !s.Deadline.After(s.Began):
		return stepKill, time.Time{}
	case s.Signalled.IsZero() && now.Before(s.Drained) && now.Before(s.Deadline):
		return stepDrain, earliest(s.Drained, s.Deadline)
	case s.Signalled.IsZero() && s.PreStop.Due && now.Before(s.Deadline):
		return stepPreStop, s.Deadline
	case s.Signalled.IsZero():
		return stepSignal, time.Time{}
	case now.Before(s.killTime()):
		return "", s.killTime()
	}
	return stepKill, time.Time{}
}

func (s stopRecord) killTime() time.Time {
	if floor := s.Signalled.Add(minSignalToKill); floor.After(s.Deadline) {
		return floor
	}
	return s.Deadline
}
