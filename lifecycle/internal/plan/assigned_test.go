package plan_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/runtime"
)

func assignedOnNode(containers ...runtime.Container) plan.State {
	for i := range containers {
		containers[i].Labels.Image, containers[i].Labels.Pod.Source = "image:1", desired.SourceAPI
	}
	return plantest.OnNode(plantest.AssignedPod("p", "a"), containers...)
}

func TestDecideForAnAssignedPod(t *testing.T) {
	deleted := func(s *plan.State) { s.Desired.Goal = plan.GoalDelete }
	pending := desired.NewConfig(desired.ConfigContents{State: desired.ConfigPending, PendingReason: "x"})
	for name, c := range map[string]struct {
		plan.State
		change func(*plan.State)
		want   string
	}{
		"it waits for its objects": {assignedOnNode(), func(s *plan.State) { s.Desired.Config = pending }, ""},
		"and pulls meanwhile":      {assignedOnNode(), func(s *plan.State) { s.Desired.Config, s.Images = pending, nil }, "image:a"},
		"unless it has pull secrets": {assignedOnNode(), func(s *plan.State) {
			s.Desired.Config, s.Images, s.Desired.Pod.Spec.ImagePullSecrets = pending, nil, []v1.LocalObjectReference{{Name: "login"}}
		}, ""},
		"a new image stops the container": {assignedOnNode(plantest.Runs("a")), func(s *plan.State) { s.Desired.Pod.Spec.Containers[0].Image = "image:2" }, "signal:a wake@101"},
		"and ends its back-off":           {assignedOnNode(plantest.Exited("a", 1, 9)), func(s *plan.State) { s.Desired.Pod.Spec.Containers[0].Image = "image:2" }, "create:a"},
		"and starts it under Never": {assignedOnNode(plantest.Exited("a", 0, 0)), func(s *plan.State) {
			s.Desired.Pod.Spec.RestartPolicy, s.Record.Runs = v1.RestartPolicyNever, map[string]plan.RunRecord{"a": {Stop: plan.StopRecord{Cause: plan.CauseImageChanged}}}
		}, "create:a"},
		"a terminal phase starts nothing": {assignedOnNode(), func(s *plan.State) { s.Desired.Pod.Status.Phase = v1.PodFailed }, "removeSandbox"},
		"and stops what runs":             {assignedOnNode(plantest.Runs("a")), func(s *plan.State) { s.Desired.Pod.Status.Phase = v1.PodFailed }, "signal:a"},
		"an evicted one never returns": {assignedOnNode(), func(s *plan.State) {
			s.Observed.Sandbox, s.Attachment, s.Record.Failure = nil, nil, plan.FailureRecord{Reason: plan.ReasonEvicted, At: plantest.At(0), Reclaimed: true}
		}, ""},
		"a deleted one that never ran goes": {assignedOnNode(), deleted, "removePod"},
		"an exit waits to be reported":      {assignedOnNode(plantest.Exited("a", 3, 0)), func(s *plan.State) { deleted(s); s.Now = plantest.At(95.5) }, "wake@96"},
		"but the address does not":          {assignedOnNode(plantest.Exited("a", 3, 0)), deleted, "removeSandbox"},
		"nor is the exit lost in a restart": {assignedOnNode(plantest.Exited("a", 3, 0)), func(s *plan.State) {
			s.Desired, s.Record.Terminating = plan.Desired{Goal: plan.GoalHold}, plantest.At(90)
		}, "removeSandbox"},
		"once reported, it goes":       {assignedOnNode(plantest.Exited("a", 3, 0)), func(s *plan.State) { deleted(s); s.Desired.Pod.Status.Phase = v1.PodFailed }, "removePod"},
		"as it does when nobody waits": {assignedOnNode(plantest.Exited("a", 3, 0)), func(s *plan.State) { s.Desired = plan.Desired{Goal: plan.GoalRemove} }, "removePod"},
	} {
		t.Run(name, func(t *testing.T) {
			c.change(&c.State)
			if got := plantest.Summary(plan.Decide(c.State)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
