package plan_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/runtime"
)

func TestAShutdownStopsAllAndStartsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		plan.State
		want string
	}{
		"a running container":      {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a")), "signal:a"},
		"one that has yet to run":  {plantest.OnNode(plantest.StaticPod("p", "a", "b"), plantest.Runs("a")), "signal:a"},
		"one that would restart":   {plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 0, 0)), "removeSandbox"},
		"a pod without its source": {plan.State{Desired: plan.Desired{Goal: plan.GoalHold}, Observation: plan.Observation{Observed: runtime.Pod{Containers: []runtime.Container{plantest.Runs("a")}}}, Now: plantest.At(100)}, "signal:a"},
		"a new pod":                {plan.State{Desired: plan.Desired{Goal: plan.GoalRun, Pod: plantest.StaticPod("p", "a")}, Now: plantest.At(100)}, ""},
	} {
		c.ShuttingDown = true
		decided := plan.Decide(c.State)
		if got := plantest.Summary(decided); got != c.want || decided.Ended {
			t.Errorf("%s: got %q (ended: %v), want %q", name, got, decided.Ended, c.want)
		}
	}
}

func TestAPodAfterAShutdown(t *testing.T) {
	for policy, want := range map[v1.RestartPolicy]struct{ steps, failure string }{
		v1.RestartPolicyAlways:    {"create:a", ""},
		v1.RestartPolicyOnFailure: {"create:a", ""},
		v1.RestartPolicyNever:     {"removeSandbox", plan.ReasonInterrupted},
	} {
		s := plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Exited("a", 0, 5))
		s.Desired.Pod.Spec.RestartPolicy = policy
		s.Record = s.Record.WithRun("a", func(run *plan.RunRecord) { run.Stop.Cause = plan.CauseShutdown })
		if decided := plan.Decide(s); plantest.Summary(decided) != want.steps || decided.Record.Failure.Reason != want.failure {
			t.Errorf("%s: got %q and the failure %q, want %+v", policy, plantest.Summary(decided), decided.Record.Failure.Reason, want)
		}
	}
}

func TestNoDeadlineIsLaterThanTheShutdownAllows(t *testing.T) {
	for name, c := range map[string]struct {
		gracePeriod time.Duration
		begun       plan.StopRecord
		want        time.Time
	}{
		"a short period":     {gracePeriod: 30 * time.Second, want: plantest.At(130)},
		"a long period":      {gracePeriod: time.Hour, want: plantest.At(1600)},
		"a stop in progress": {time.Hour, plan.StopRecord{Cause: plan.CauseShutdown, Began: plantest.At(50), Deadline: plantest.At(3650)}, plantest.At(1600)},
	} {
		running := plantest.Runs("a")
		running.Labels.Stop.GracePeriod = c.gracePeriod
		s := plantest.OnNode(plantest.StaticPod("p", "a"), running)
		s.Record = s.Record.WithRun("a", func(run *plan.RunRecord) { run.Stop = c.begun })
		s.Now, s.ShuttingDown, s.StopBy = plantest.At(100), true, plantest.At(1600)
		if got := plan.Decide(s).Record.Runs["a"].Stop.Deadline; !got.Equal(c.want) {
			t.Errorf("%s: the deadline is %s, want %s", name, got, c.want)
		}
	}
}
