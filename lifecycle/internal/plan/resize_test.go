package plan_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/api/podspec"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
)

func TestDecideOnAResize(t *testing.T) {
	restartsFor := func(name v1.ResourceName) func(*plan.State) {
		return func(s *plan.State) {
			s.Desired.Pod.Spec.Containers[0].ResizePolicy = []v1.ContainerResizePolicy{{ResourceName: name, RestartPolicy: v1.RestartContainer}}
		}
	}
	for name, c := range map[string]struct {
		change func(*plan.State)
		want   string
	}{
		"in place":                         {func(*plan.State) {}, "resize"},
		"by a restart":                     {restartsFor(v1.ResourceCPU), "signal:a"},
		"another resource's policy":        {restartsFor(v1.ResourceMemory), "resize"},
		"never for a pod that is deleted":  {func(s *plan.State) { s.Desired.Goal = plan.GoalDelete }, "signal:a"},
		"an upgrade restarts no container": {func(s *plan.State) { restartsFor(v1.ResourceCPU)(s); s.Observed.Containers[0].Labels.Resources = nil }, "resize"},
		"only once": {func(s *plan.State) {
			s.Record = s.Record.WithRun("a", func(run *plan.RunRecord) {
				run.Resize = plan.ResizeRecord{Done: true, Compute: podspec.Compute{CPURequest: 200}}
			})
		}, ""},
	} {
		state := assignedOnNode(plantest.Runs("a"))
		state.Observed.Containers[0].Labels.Resources = &podspec.Compute{CPURequest: 100}
		state.Desired.Pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("200m")}
		c.change(&state)
		if got := plantest.Summary(plan.Decide(state)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
