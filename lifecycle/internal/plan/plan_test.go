package plan_test

import (
	"errors"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
)

func TestDecide(t *testing.T) {
	policy := func(policy v1.RestartPolicy) func(*plan.State) {
		return func(s *plan.State) { s.Desired.Pod.Spec.RestartPolicy = policy }
	}
	fresh := func(s *plan.State) { s.Observed.Sandbox, s.Attachment, s.Images = nil, nil, nil }
	for name, c := range map[string]struct {
		plan.State
		change func(*plan.State)
		want   string
	}{
		"images come beside the sandbox":     {plantest.OnNode(plantest.StaticPod("p", "init", "a")), fresh, "sandbox image:init image:a"},
		"a blocked pod only pulls":           {plantest.OnNode(plantest.StaticPod("p", "a")), func(s *plan.State) { fresh(s); s.Desired.Predecessor.State = plan.PredecessorStopping }, "image:a"},
		"one that does not fit does nothing": {plantest.OnNode(plantest.StaticPod("p", "a")), func(s *plan.State) { fresh(s); s.Desired.Goal = plan.GoalAwaitAdmission }, ""},
		"a half-made attachment":             {plantest.OnNode(plantest.StaticPod("p", "a")), func(s *plan.State) { s.Attachment.IPs = nil }, "network"},
		"containers start in order":          {plantest.OnNode(plantest.StaticPod("p", "a", "b")), nil, "create:a"},
		"a failing one holds up none": {plantest.OnNode(plantest.StaticPod("p", "a", "b")), func(s *plan.State) {
			s.Retries = map[plan.Step]plan.Retry{{Kind: plan.StepCreate, Container: "a"}: {Err: errors.New("no")}}
		}, "create:a create:b"},
		"one mount serves all":           {plantest.OnNode(plantest.StaticPod("p", "a", "b"), plantest.Exited("a", 1, 0), plantest.Exited("b", 1, 0)), func(s *plan.State) { s.NeedsMount = true }, "mount"},
		"a running pod mounts nothing":   {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), func(s *plan.State) { s.NeedsMount = true }, ""},
		"a lost volume stops containers": {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), func(s *plan.State) { s.Requests.VolumeLost = &plan.VolumeLost{} }, "signal:a"},
		"a running pod is left alone":    {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), nil, ""},
		"the first restart is immediate": {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 0)), nil, "create:a"},
		"the third waits 20 s":           {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 2)), nil, "wake@115"},
		"the back-off has a cap":         {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 1000)), nil, "wake@395"},
		"a long run resets it":           {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 9)), func(s *plan.State) { s.Observed.Containers[0].StartedAt = plantest.At(-600) }, "create:a"},
		"a clock set back stretches no wait": {
			plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 2)), func(s *plan.State) { s.Now = plantest.At(-5000) }, "create:a"},
		"a restart skips it":              {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 9)), func(s *plan.State) { s.Requests.Restart = true }, "create:a"},
		"OnFailure after a success":       {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 0, 0)), policy(v1.RestartPolicyOnFailure), "removeSandbox"},
		"OnFailure after a failure":       {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 1, 0)), policy(v1.RestartPolicyOnFailure), "create:a"},
		"Never":                           {plantest.OnNode(plantest.StaticPod("p", "a", "b"), plantest.Exited("a", 1, 0), plantest.Runs("b")), policy(v1.RestartPolicyNever), ""},
		"an init container holds up":      {plantest.OnNode(plantest.StaticPod("p", "init", "a"), plantest.Runs("init")), nil, ""},
		"a finished one does not rerun":   {plantest.OnNode(plantest.StaticPod("p", "init", "a"), plantest.Exited("init", 0, 0)), nil, "create:a"},
		"nor does a collected one":        {plantest.OnNode(plantest.StaticPod("p", "init", "a"), plantest.Exited("a", 1, 0)), nil, "create:a"},
		"but it does in a new sandbox":    {plantest.OnNode(plantest.StaticPod("p", "init", "a"), plantest.Exited("init", 0, 0), plantest.Exited("a", 1, 0)), func(s *plan.State) { s.Observed.Sandbox.ID, s.Attachment.SandboxID = "new", "new" }, "create:init"},
		"a sidecar restarts under Never":  {plantest.OnNode(plantest.StaticPod("p", "side", "a"), plantest.Exited("side", 0, 0), plantest.Runs("a")), policy(v1.RestartPolicyNever), "create:side"},
		"a sidecar stops with the job":    {plantest.OnNode(plantest.StaticPod("p", "side", "a"), plantest.Runs("side"), plantest.Exited("a", 0, 0)), policy(v1.RestartPolicyNever), "signal:side"},
		"a lost sandbox stops containers": {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), func(s *plan.State) { s.Observed.Sandbox.Ready = false }, "signal:a"},
		"but not those of a held pod":     {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), func(s *plan.State) { s.Observed.Sandbox, s.Desired = nil, plan.Desired{Goal: plan.GoalHold} }, ""},
		"a lost network record is no matter": {
			plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), func(s *plan.State) { s.Attachment, s.Observed.Containers[0].Labels.PodIPs = nil, []string{"10.0.0.2"} }, ""},
		"an evicted pod gives up its files": {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 0, 0)), func(s *plan.State) { s.Requests.Eviction = &plan.Eviction{Message: "full"} }, "reclaim"},
		"and returns after the pause": {plantest.OnNode(plantest.StaticPod("p", "a")), func(s *plan.State) {
			s.Record.Failure = plan.FailureRecord{Reason: plan.ReasonEvicted, At: plantest.At(40), Reclaimed: true}
		}, "removePod"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.change != nil {
				c.change(&c.State)
			}
			if got := plantest.Summary(plan.Decide(c.State)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
