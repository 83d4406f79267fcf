package lifecycle

import (
	"time"

	"berth/runtime"
)

// minSignalToKill is what a container always gets between its stop signal and SIGKILL, unless its grace period is 0.
const minSignalToKill = 2 * time.Second

// beginStop puts a container on the one path of termination. One that is on it already keeps its progress.
func (p *planner) beginStop(c *runtime.Container, cause stopCause, detail string, began time.Time) {
	if p.record.Runs[c.ID].Stop.begun() {
		return
	}
	rules := c.Labels.Stop
	p.record = p.record.withRun(c.ID, func(run *runRecord) {
		run.Stop = stopRecord{
			Cause: cause, Detail: detail, Began: began, Deadline: began.Add(rules.GracePeriod),
			PreStop: hookRecord{Due: rules.PreStop != nil},
		}
	})
}

func (p *planner) continueStop(c *runtime.Container, stop stopRecord) {
	kind, until := stop.next(p.now)
	if kind != "" {
		p.add(stepFor(kind, c))
	}
	p.wakeAt(until)
	p.plan.unready[c.Labels.Name] = "stopping, as " + stop.Detail
}

// next returns the step that is due, if any, and when that changes by the clock.
func (s stopRecord) next(now time.Time) (kind stepKind, until time.Time) {
	switch {
	case !s.Deadline.After(s.Began):
		return stepKill, time.Time{}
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
