package plan

import (
	"berth/internal/api/podspec"
	"berth/runtime"
)

// startEphemeralContainers waits for no init container, as a pod that is stuck in one is worth debugging.
func (p *planner) startEphemeralContainers(podBlocker Blocker) {
	for i := range p.Desired.Pod.Spec.EphemeralContainers {
		ephemeral := &p.Desired.Pod.Spec.EphemeralContainers[i]
		latest := p.Observed.Latest(ephemeral.Name)
		if latest != nil && latest.State != runtime.Created {
			continue
		}
		blocker := podBlocker
		if target := ephemeral.TargetContainerName; !blocker.blocks() && latest == nil && target != "" && !Running(p.Observed.Latest(target)) {
			blocker = WaitingFor("waiting for its target, container " + target + ", to run")
		}
		p.start(podspec.AsContainer(ephemeral), latest, blocker)
	}
}

// debugEnded holds for the container of a berth-agent debug that is over, or that an earlier run of the agent has served.
func (s *State) debugEnded(c *runtime.Container) bool {
	return c.Labels.Ephemeral == runtime.EphemeralForSession && (s.Desired.Pod == nil || podspec.Ephemeral(&s.Desired.Pod.Spec, c.Labels.Name) == nil)
}

func (p *planner) discardDebugContainers() {
	for i := range p.Observed.Containers {
		if c := &p.Observed.Containers[i]; !Running(c) && p.debugEnded(c) {
			p.add(StepFor(StepDiscard, c))
		}
	}
}
