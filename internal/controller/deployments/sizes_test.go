package deployments

import (
	"fmt"
	"math/rand/v2"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestBounds(t *testing.T) {
	for _, c := range []struct {
		replicas              int32
		surge, unavailable    string
		maxPods, minAvailable int
	}{{10, "25%", "25%", 13, 8}, {1, "25%", "25%", 2, 1}, {3, "0", "10%", 3, 2}, {2, "0", "5", 2, 0}, {0, "3", "1", 0, 0}} {
		b := boundsOf(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &c.replicas, Strategy: appsv1.DeploymentStrategy{
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(c.surge)), MaxUnavailable: new(intstr.Parse(c.unavailable))},
		}}})
		if b.maxPods != c.maxPods || b.minAvailable != c.minAvailable {
			t.Errorf("%+v: got %+v", c, b)
		}
	}
}

func TestNextSizes(t *testing.T) {
	set := func(size, available int) setState { return setState{size: size, pods: size, available: available} }
	scaled := func(m setState, replicas, maxPods int) setState {
		m.scaledFor.replicas = replicas
		m.scaledFor.maxPods = maxPods
		return m
	}
	ten := bounds{replicas: 10, maxPods: 13, minAvailable: 8}
	recreate := bounds{replicas: 3, maxPods: 3, minAvailable: 3, recreate: true}
	paused := ten
	paused.paused = true
	for name, c := range map[string]struct {
		bounds
		setStates []setState
		want      string
	}{
		"the first revision":             {ten, []setState{{}}, "[{10 0}]"},
		"surge and shrink go together":   {ten, []setState{set(10, 10), {}}, "[{8 0} {3 0}]"},
		"freed surge is taken":           {ten, []setState{set(8, 8), set(3, 0)}, "[{8 0} {5 0}]"},
		"but not while its pods remain":  {ten, []setState{{size: 8, pods: 10, available: 10}, set(3, 0)}, "[{8 0} {3 0}]"},
		"terminating pods take no surge": {ten, []setState{{size: 8, pods: 8, available: 8, terminating: 2}, set(3, 0)}, "[{8 0} {5 0}]"},
		"an available new pod frees one": {ten, []setState{set(8, 8), set(5, 1)}, "[{7 0} {5 0}]"},
		"a rollover drops broken pods":   {ten, []setState{set(8, 8), set(5, 0), {}}, "[{8 0} {0 0} {0 0}]"},
		"and keeps those that recover":   {ten, []setState{set(8, 2), set(5, 0), {}}, "[{3 8} {5 0} {0 0}]"},
		"Kubernetes' example of scaling": {bounds{replicas: 15, maxPods: 18, minAvailable: 13}, []setState{scaled(set(8, 8), 10, 13), scaled(set(5, 0), 10, 13)}, "[{11 0} {7 0}]"},
		"scaling down spares the available": {
			bounds{replicas: 4, maxPods: 5, minAvailable: 4}, []setState{scaled(set(5, 5), 10, 13), scaled(set(8, 0), 10, 13)}, "[{4 0} {1 0}]"},
		"a pause holds a rollout":      {paused, []setState{set(8, 8), set(5, 5)}, "[{8 0} {5 0}]"},
		"but not a scaling":            {paused, []setState{set(3, 3), {}}, "[{10 0} {0 0}]"},
		"Recreate stops the old first": {recreate, []setState{set(3, 3), {}}, "[{0 0} {0 0}]"},
		"and waits for them to go":     {recreate, []setState{{terminating: 1}, {}}, "[{0 0} {0 0}]"},
		"before it starts the new":     {recreate, []setState{{}, {}}, "[{0 0} {3 0}]"},
	} {
		if got := fmt.Sprint(nextSizes(c.bounds, c.setStates, true)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAnySubsetOfAStepKeepsTheBounds(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := bounds{replicas: random.IntN(12), paused: random.IntN(4) == 0}
		b.maxPods = b.replicas + random.IntN(4)
		b.minAvailable = max(b.replicas-random.IntN(4), 0)
		setStates := make([]setState, 1+random.IntN(4))
		for i := range setStates {
			m := &setStates[i]
			m.size = random.IntN(6)
			m.pods = random.IntN(6)
			m.available = random.IntN(m.pods + 1)
			m.scaledFor.replicas = b.replicas + random.IntN(2)
			m.scaledFor.maxPods = 1 + random.IntN(15)
		}
		var podsBefore, podsAfter, assuredBefore, assuredAfter int
		for i, next := range nextSizes(b, setStates, true) {
			m := setStates[i]
			podsBefore = podsBefore + max(m.size, m.pods)
			podsAfter = podsAfter + max(m.size, m.pods, next.size)
			assuredBefore = assuredBefore + m.staysAvailable()
			assuredAfter = assuredAfter + min(m.staysAvailable(), next.size)
		}
		if podsAfter > max(b.maxPods, podsBefore) || assuredAfter < min(b.minAvailable, assuredBefore) {
			t.Fatalf("seed %d: %+v and %+v give %v", seed, b, setStates, nextSizes(b, setStates, true))
		}
	}
}
