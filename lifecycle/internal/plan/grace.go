package plan

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/runtime"
)

// minSignalToKill is what a container always gets between its stop signal and SIGKILL, unless its grace period is 0.
const minSignalToKill = 2 * time.Second

// Deletion is what a deletion through the API server asks for. Its zero value is no deletion.
type Deletion struct {
	Requested bool
	// GracePeriod is 0 for a forced deletion.
	GracePeriod time.Duration
}

func (d Deletion) forced() bool { return d.Requested && d.GracePeriod == 0 }

// GracePeriod decides how long a container has from the beginning of its stop until its deadline.
//
// configured is the pod's terminationGracePeriodSeconds, as the container's labels have it. failedProbe is the probe
// that stops the container, or nil. deletion is the one that removes the pod, or zero.
func GracePeriod(configured time.Duration, failedProbe *v1.Probe, deletion Deletion) time.Duration {
	switch {
	case deletion.forced() && configured > 0:
		// As with the kubelet, a forced deletion still sends the stop signal.
		return minSignalToKill
	case deletion.Requested:
		return deletion.GracePeriod
	case failedProbe != nil && failedProbe.TerminationGracePeriodSeconds != nil:
		return podspec.Seconds(*failedProbe.TerminationGracePeriodSeconds)
	}
	return configured
}

// ConfiguredGracePeriod is a pod's terminationGracePeriodSeconds. For a pod without a spec, its containers' labels tell it.
func (s *State) ConfiguredGracePeriod(spec *v1.PodSpec) (period time.Duration, known bool) {
	switch {
	case spec.TerminationGracePeriodSeconds != nil:
		return podspec.Seconds(*spec.TerminationGracePeriodSeconds), true
	case len(s.Observed.Containers) > 0:
		return s.Observed.Containers[0].Labels.Stop.GracePeriod, true
	}
	return 0, false
}

// deletion is the one that applies. A deletion counts only once the pod's removal has begun.
func (s *State) deletion() Deletion {
	if s.Terminating() {
		return s.Desired.Deletion
	}
	return Deletion{}
}

// stop puts a container on the one path of termination, and turns its grace period into a deadline.
// A stop in progress keeps its own, except that a deletion can bring the deadline forward.
func (p *planner) stop(c *runtime.Container, cause StopRecord, failedProbe *v1.Probe) {
	deletion := p.deletion()
	stop := p.Record.Runs[c.ID].Stop
	if stop.Begun() && !deletion.Requested {
		return
	}
	gracePeriod := GracePeriod(c.Labels.Stop.GracePeriod, failedProbe, deletion)
	if !stop.Begun() {
		stop = cause
		stop.PreStop.Due = c.Labels.Stop.PreStop != nil
		if p.DrainLimit > 0 && c.Labels.Ephemeral == runtime.NotEphemeral {
			stop.Drained = stop.Began.Add(min(p.DrainLimit, gracePeriod/2))
		}
	}
	stop.Deadline = Earliest(Earliest(stop.Deadline, p.StopBy), cause.Began.Add(gracePeriod))
	if deletion.forced() {
		stop.PreStop.Due = false
	}
	p.Record = p.Record.WithRun(c.ID, func(run *RunRecord) { run.Stop = stop })
}

// hurryForShutdown brings forward the deadlines of the stops in progress that the machine would not wait for.
func (p *planner) hurryForShutdown() {
	for id, run := range p.Record.Runs {
		if run.Stop.Begun() && !p.StopBy.IsZero() && p.StopBy.Before(run.Stop.Deadline) {
			p.Record = p.Record.WithRun(id, func(run *RunRecord) { run.Stop.Deadline = p.StopBy })
		}
	}
}

// KillTime is the deadline, or later if the signal came late.
func (s StopRecord) KillTime() time.Time {
	if earliest := s.Signalled.Add(minSignalToKill); earliest.After(s.Deadline) {
		return earliest
	}
	return s.Deadline
}
