package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// ResourcesOf returns those that a run has now. They are not known for one of format 1 that has never been resized.
func (r Record) ResourcesOf(c *runtime.Container) (resources podspec.Compute, known bool) {
	if resize := r.Runs[c.ID].Resize; resize.Done {
		return resize.Compute, true
	}
	return ptr.Deref(c.Labels.Resources, podspec.Compute{}), c.Labels.Resources != nil
}

// ToResize lists the latest runs whose resources are not those of the spec. Only the API server can bring that about.
// One that has exited counts too, as its pod's limits have yet to follow.
func (s *State) ToResize() (runs []runtime.Container) {
	if !desired.Assigned(s.Desired.Pod) {
		return nil
	}
	for container := range podspec.Containers(&s.Desired.Pod.Spec) {
		latest := s.Observed.Latest(container.Name)
		if latest == nil || latest.State == runtime.Created {
			continue
		}
		if resources, _ := s.Record.ResourcesOf(latest); resources != podspec.ComputeOf(container.Resources) {
			runs = append(runs, *latest)
		}
	}
	return runs
}

func (s *State) resizeRestarts(c *runtime.Container, spec *v1.Container) bool {
	resources, known := s.Record.ResourcesOf(c)
	return known && desired.Assigned(s.Desired.Pod) && podspec.ResizeRestarts(spec, resources)
}

// resize waits for the containers that stop for it, as they must not get their new limits while they run.
func (p *planner) resize() {
	runs := p.ToResize()
	stopping := func(c runtime.Container) bool { return Running(&c) && p.Record.Runs[c.ID].Stop.Begun() }
	if len(runs) > 0 && p.sandboxLive() && !slices.ContainsFunc(runs, stopping) {
		p.add(Step{Kind: StepResize})
	}
}
