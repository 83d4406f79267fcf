package lifecycle

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

func TestAHaltStopsAllAndStartsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		situation
		want string
	}{
		"a running container":      {onNode(newPod("p", "a"), runs("a")), "signal:a"},
		"one that has yet to run":  {onNode(newPod("p", "a", "b"), runs("a")), "signal:a"},
		"one that would restart":   {onNode(newPod("p", "a"), exited("a", 0, 0)), "removeSandbox"},
		"a pod without its source": {situation{wish: wish{hold: "unread"}, observed: runtime.Pod{Containers: []runtime.Container{runs("a")}}, now: at(100)}, "signal:a"},
		"a new pod":                {situation{wish: wish{pod: newPod("p", "a")}, now: at(100)}, ""},
	} {
		c.wish.halt = true
		decided := decide(c.situation)
		if got := summary(decided); got != c.want || decided.ended {
			t.Errorf("%s: got %q (ended: %v), want %q", name, got, decided.ended, c.want)
		}
	}
}

func TestAPodAfterAHalt(t *testing.T) {
	for policy, want := range map[v1.RestartPolicy]struct{ steps, failure string }{
		v1.RestartPolicyAlways:    {"create:a", ""},
		v1.RestartPolicyOnFailure: {"create:a", ""},
		v1.RestartPolicyNever:     {"removeSandbox", reasonInterrupted},
	} {
		s := onNode(newPod("p", "a"), exited("a", 0, 5))
		s.wish.pod.Spec.RestartPolicy = policy
		s.record = s.record.withRun("a", func(run *runRecord) { run.Stop.Cause = causeHalt })
		if decided := decide(s); summary(decided) != want.steps || decided.record.Failure.Reason != want.failure {
			t.Errorf("%s: got %q and the failure %q, want %+v", policy, summary(decided), decided.record.Failure.Reason, want)
		}
	}
}
