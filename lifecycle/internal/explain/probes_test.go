package explain_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/lifecycle/internal/probe"
)

func TestAProbeNeedsHelpOnlyFromItsThreshold(t *testing.T) {
	for _, test := range []struct {
		kind   plan.StepKind
		health plan.HealthRecord
		count  int32
		state  timeline.WaitState
		want   string
	}{
		{plan.StepStartup, plan.HealthRecord{Starting: true}, 0, timeline.Progressing, "Waiting for container app to pass its startup probe: refused."},
		{plan.StepStartup, plan.HealthRecord{Starting: true}, 2, timeline.Progressing, "startup probe: refused (failure 2, with a failureThreshold of 3)."},
		{plan.StepReadiness, plan.HealthRecord{}, 1, timeline.Progressing, "Waiting for container app to pass its readiness probe: refused"},
		{plan.StepReadiness, plan.HealthRecord{}, 3, timeline.Stuck, "The readiness probe of container app fails: refused; check the probe"},
		{plan.StepReadiness, plan.HealthRecord{Ready: true}, 1, timeline.Progressing, "The readiness probe of container app has failed: refused (failure 1"},
		{plan.StepLiveness, plan.HealthRecord{Ready: true}, 2, timeline.Progressing, "The liveness probe of container app has failed: refused (failure 2"},
	} {
		pod, c := plantest.StaticPod("web", "app"), plantest.Runs("app")
		spec := &pod.Spec.Containers[0]
		spec.StartupProbe, spec.ReadinessProbe, spec.LivenessProbe = &v1.Probe{}, &v1.Probe{}, &v1.Probe{}
		s := plantest.OnNode(pod, c)
		s.Record.Runs = map[string]plan.RunRecord{c.ID: {Health: test.health}}
		in := inputOf(s, pod)
		in.ProbeFailures = map[plan.Step]probe.Failure{plan.StepFor(test.kind, &c): {Message: "refused", Count: test.count, Threshold: 3}}
		got := in.Wait()
		if sentence := got.Sentence(s.Now); !strings.Contains(sentence, test.want) || got.State != test.state {
			t.Errorf("got %q in state %d, want %q in state %d", sentence, got.State, test.want, test.state)
		}
	}
}
