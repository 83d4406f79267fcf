package status

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

func twoContainers(containers ...runtime.Container) Facts {
	return Facts{Spec: &v1.PodSpec{Containers: []v1.Container{{Name: "a"}, {Name: "b"}}}, Observed: runtime.Pod{Containers: containers}, Started: time.Unix(10, 0)}
}

func runs(name string) runtime.Container {
	return runtime.Container{ID: name, State: runtime.Running, StartedAt: time.Unix(20, 0), Labels: runtime.ContainerLabels{Name: name}}
}

func exited(name string, code int32) runtime.Container {
	c := runs(name)
	c.State, c.Exit = runtime.Exited, runtime.ExitWithCode(code, false, time.Unix(30, 0))
	return c
}

func readiness(status v1.PodStatus) v1.PodCondition {
	for _, condition := range status.Conditions {
		if condition.Type == v1.PodReady {
			return condition
		}
	}
	return v1.PodCondition{}
}

func TestPhaseAndReadiness(t *testing.T) {
	restarting := func(f *Facts) { f.Waiting = map[string]v1.ContainerStateWaiting{"a": {Reason: "CrashLoopBackOff"}} }
	for name, c := range map[string]struct {
		facts  Facts
		change func(*Facts)
		phase  v1.PodPhase
		reason string
	}{
		"one has not started":   {twoContainers(runs("a")), nil, v1.PodPending, "ContainersNotReady"},
		"all run":               {twoContainers(runs("a"), runs("b")), nil, v1.PodRunning, ""},
		"one is unready":        {twoContainers(runs("a"), runs("b")), func(f *Facts) { f.Unready = map[string]string{"a": "probe"} }, v1.PodRunning, "ContainersNotReady"},
		"one has finished":      {twoContainers(exited("a", 0), runs("b")), nil, v1.PodRunning, "ContainersNotReady"},
		"one will restart":      {twoContainers(exited("a", 1), exited("b", 0)), restarting, v1.PodRunning, "ContainersNotReady"},
		"all have succeeded":    {twoContainers(exited("a", 0), exited("b", 0)), nil, v1.PodSucceeded, "PodCompleted"},
		"one has failed":        {twoContainers(exited("a", 0), exited("b", 1)), nil, v1.PodFailed, "PodFailed"},
		"ended before a start":  {twoContainers(), func(f *Facts) { f.Ended = true }, v1.PodFailed, "PodFailed"},
		"evicted, but politely": {twoContainers(exited("a", 0), exited("b", 0)), func(f *Facts) { f.Ended, f.Failed = true, true }, v1.PodFailed, "PodFailed"},
		"a gate is shut": {twoContainers(runs("a"), runs("b")), func(f *Facts) {
			f.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "gate"}}
		}, v1.PodRunning, "ReadinessGatesNotReady"},
	} {
		if c.change != nil {
			c.change(&c.facts)
		}
		status := Derive(c.facts, v1.PodStatus{}, time.Unix(100, 0))
		if ready := readiness(status); status.Phase != c.phase || ready.Reason != c.reason || (ready.Status == v1.ConditionTrue) != (c.reason == "") {
			t.Errorf("%s: got %s and %+v, want %s and %q", name, status.Phase, ready, c.phase, c.reason)
		}
	}
}

func TestATransitionTimeMovesOnlyWithItsCondition(t *testing.T) {
	adopted := Derive(twoContainers(runs("a"), runs("b")), v1.PodStatus{}, time.Unix(100, 0))
	same := Derive(twoContainers(runs("a"), runs("b")), adopted, time.Unix(200, 0))
	changed := Derive(twoContainers(runs("a"), exited("b", 1)), same, time.Unix(300, 0))
	for i, c := range []struct {
		status v1.PodStatus
		want   int64
	}{{adopted, 20}, {same, 20}, {changed, 300}} {
		if got := readiness(c.status).LastTransitionTime.Unix(); got != c.want {
			t.Errorf("status %d: got %d, want %d", i, got, c.want)
		}
	}
}
