package plan

import (
	"berth/internal/api/podspec"
	"berth/runtime"
)

// ShutdownDetail tells users why a container stops for CauseShutdown.
const ShutdownDetail = "the machine is shutting down"

// shutDown takes the place of startContainers while the machine shuts down.
func (p *planner) shutDown() {
	if !p.Observed.AnyRunning() && p.HasSandboxOrAddress() {
		p.add(Step{Kind: StepRemoveSandbox})
	}
	if p.Desired.Pod == nil || p.plan.Ended {
		return
	}
	// A container that waits keeps the pod from counting as finished, whatever its exit code was.
	for _, container := range p.Desired.Pod.Spec.Containers {
		latest := p.Observed.Latest(container.Name)
		if latest != nil {
			p.plan.Initialized = true
		}
		if p.shouldStart(latest) {
			p.wait(container.Name, string(CauseShutdown), workingOn(ShutdownDetail))
		}
	}
}

// interruptedByShutdown reports whether a shutdown has cut short the last run of a container that does the pod's work.
func (s *State) interruptedByShutdown() bool {
	for container := range podspec.Containers(&s.Desired.Pod.Spec) {
		latest := s.Observed.Latest(container.Name)
		if latest == nil || latest.State != runtime.Exited || podspec.IsSidecar(container) {
			continue
		}
		if s.Record.Runs[latest.ID].Stop.Cause == CauseShutdown {
			return true
		}
	}
	return false
}
