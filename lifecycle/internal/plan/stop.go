package plan

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

// StopPhase is how far a running container has come on the path of termination.
type StopPhase int

// The phases, in order.
const (
	// StopDraining waits for the nodes to stop sending the pod new connections.
	StopDraining StopPhase = iota
	StopRunningHook
	// StopAwaitingOthers holds back a sidecar's signal while a container that started after it still runs.
	StopAwaitingOthers
	StopSignalling
	StopAwaitingExit
	StopKilling
)

// StopPhase returns the phase of a container whose stop has begun, and when that ends by the clock, or zero.
func (s *State) StopPhase(c *runtime.Container) (phase StopPhase, until time.Time) {
	stop := s.Record.Runs[c.ID].Stop
	signalled := !stop.Signalled.IsZero()
	beforeDeadline := s.Now.Before(stop.Deadline)
	switch {
	case !stop.Deadline.After(stop.Began):
		return StopKilling, time.Time{}
	case signalled && s.Now.Before(stop.KillTime()):
		return StopAwaitingExit, stop.KillTime()
	case signalled:
		return StopKilling, time.Time{}
	case beforeDeadline && s.Now.Before(stop.Drained):
		return StopDraining, Earliest(stop.Drained, stop.Deadline)
	case beforeDeadline && stop.PreStop.Due:
		return StopRunningHook, stop.Deadline
	case s.SidecarWaits(c):
		return StopAwaitingOthers, stop.Deadline
	}
	return StopSignalling, time.Time{}
}

// SidecarWaits reports whether a sidecar's signal is held back by a container that started after it. That ends at the deadline.
func (s *State) SidecarWaits(c *runtime.Container) bool {
	stop := s.Record.Runs[c.ID].Stop
	position := c.Labels.Stop.Sidecar
	if position == 0 || !stop.Cause.wholePod() || !stop.Signalled.IsZero() || !s.Now.Before(stop.Deadline) {
		return false
	}
	return slices.ContainsFunc(s.Observed.Containers, func(other runtime.Container) bool {
		return Running(&other) && other.Labels.Ephemeral == runtime.NotEphemeral && (other.Labels.Stop.Sidecar == 0 || other.Labels.Stop.Sidecar > position)
	})
}

// stopNow begins a stop whose cause has just been found.
func (p *planner) stopNow(c *runtime.Container, cause StopCause, detail string) {
	p.stop(c, StopRecord{Cause: cause, Detail: detail, Began: p.Now}, nil)
}

func (p *planner) continueStop(c *runtime.Container, stop StopRecord) {
	phase, until := p.StopPhase(c)
	switch phase {
	case StopDraining:
		p.add(StepFor(StepDrain, c))
	case StopRunningHook:
		p.add(StepFor(StepPreStop, c))
	case StopSignalling:
		p.add(StepFor(StepSignal, c))
	case StopKilling:
		p.add(StepFor(StepKill, c))
	case StopAwaitingOthers, StopAwaitingExit:
	}
	p.wakeAt(until)
}

// planLastReadiness keeps a deleted pod's container ready until its probe fails, so that it can be its Services' last resort.
// They know of the deletion. Of any other stop they learn only because the container is not ready.
func (p *planner) planLastReadiness(c *runtime.Container, spec *v1.Container, run RunRecord) {
	deleted := run.Stop.Cause == CauseRemoved && spec != nil && p.Desired.Pod.DeletionTimestamp != nil
	started := !run.Health.Starting && run.PostStart.State() == HookDone
	switch {
	case !deleted || !started || spec.ReadinessProbe != nil && !run.Health.Ready:
		p.plan.Unready[c.Labels.Name] = "stopping, as " + run.Stop.Detail
	case spec.ReadinessProbe != nil:
		p.add(StepFor(StepReadiness, c))
	}
}

// LatestKill is when a container that is stopping will be killed at the latest. It leaves time for a signal that is
// held back until the deadline, so that a countdown to it never starts again.
func (s *State) LatestKill(c *runtime.Container) time.Time {
	stop := s.Record.Runs[c.ID].Stop
	switch phase, _ := s.StopPhase(c); phase {
	case StopDraining, StopRunningHook, StopAwaitingOthers:
		stop.Signalled = stop.Deadline
	case StopSignalling:
		stop.Signalled = s.Now
	case StopAwaitingExit, StopKilling:
	}
	return stop.KillTime()
}

// KillAt is the LatestKill of all containers that are stopping, or zero.
func (s *State) KillAt() (last time.Time) {
	for _, c := range s.Observed.Containers {
		if Running(&c) && s.Record.Runs[c.ID].Stop.Begun() && s.LatestKill(&c).After(last) {
			last = s.LatestKill(&c)
		}
	}
	return last
}
