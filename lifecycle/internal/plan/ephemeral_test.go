package plan_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/runtime"
)

func TestDecideOnAnEphemeralContainer(t *testing.T) {
	as := func(origin runtime.Ephemeral, c runtime.Container) runtime.Container {
		c.Labels.Ephemeral = origin
		return c
	}
	inInit := []runtime.Container{plantest.Runs("init")}
	running := func(others ...runtime.Container) []runtime.Container { return append(others, plantest.Runs("a")) }
	for name, c := range map[string]struct {
		observed []runtime.Container
		// target is "-" for a pod without the container.
		target, want string
	}{
		"it starts":                      {running(), "a", "create:debug"},
		"beside an init container":       {inInit, "", "create:debug"},
		"not before its target":          {inInit, "a", ""},
		"it never restarts":              {running(as(runtime.EphemeralInSpec, plantest.Exited("debug", 1, 0))), "", ""},
		"that of a session ends with it": {running(as(runtime.EphemeralForSession, plantest.Runs("debug"))), "-", "signal:debug"},
		"and is removed":                 {running(as(runtime.EphemeralForSession, plantest.Exited("debug", 0, 0))), "-", "discard:debug"},
	} {
		pod := plantest.StaticPod("p", "init", "a")
		state := plantest.OnNode(pod, c.observed...)
		if c.target != "-" {
			pod.Spec.EphemeralContainers = []v1.EphemeralContainer{{TargetContainerName: c.target, EphemeralContainerCommon: v1.EphemeralContainerCommon{Name: "debug"}}}
			state.Images["debug"] = runtime.Image{}
		}
		if got := plantest.Summary(plan.Decide(state)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
