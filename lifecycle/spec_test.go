package lifecycle

import (
	"testing"

	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
)

func TestAPodAgesWhileItIsQueued(t *testing.T) {
	spec := &specTracker{seen: plantest.At(0), startTime: plantest.At(0)}
	state := plantest.OnNode(plantest.StaticPod("web", "app"))
	for i, goal := range []plan.Goal{plan.GoalAwaitAdmission, plan.GoalAwaitAdmission, plan.GoalRun} {
		state.Desired.Goal = goal
		state.Now = plantest.At(float64(100 * i))
		state.StartTime = spec.updateStartTime(&state)
		pod := withNodeMetadata(*state.Desired.Pod, &state, spec.created())
		if !pod.CreationTimestamp.Time.Equal(plantest.At(0)) || !state.StartTime.Equal(state.Now) {
			t.Errorf("at %s the pod was created at %s and started at %s", state.Now, pod.CreationTimestamp, state.StartTime)
		}
	}
}
