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
		replicas           int32
		surge, unavailable string
		most, least        int
	}{{10, "25%", "25%", 13, 8}, {1, "25%", "25%", 2, 1}, {3, "0", "10%", 3, 2}, {2, "0", "5", 2, 0}, {0, "3", "1", 0, 0}} {
		b := boundsOf(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &c.replicas, Strategy: appsv1.DeploymentStrategy{
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(c.surge)), MaxUnavailable: new(intstr.Parse(c.unavailable))},
		}}})
		if b.most != c.most || b.least != c.least {
			t.Errorf("%+v: got %+v", c, b)
		}
	}
}

func TestNextSizes(t *testing.T) {
	set := func(size, available int) member { return member{size: size, pods: size, available: available} }
	scaled := func(m member, replicas, most int) member {
		m.scaledFor.replicas, m.scaledFor.most = replicas, most
		return m
	}
	ten, recreate := bounds{replicas: 10, most: 13, least: 8}, bounds{replicas: 3, most: 3, least: 3, recreate: true}
	paused := ten
	paused.paused = true
	for name, c := range map[string]struct {
		bounds
		members []member
		want    string
	}{
		"the first revision":             {ten, []member{{}}, "[{10 0}]"},
		"surge and shrink go together":   {ten, []member{set(10, 10), {}}, "[{8 0} {3 0}]"},
		"freed room is taken":            {ten, []member{set(8, 8), set(3, 0)}, "[{8 0} {5 0}]"},
		"but not while its pods remain":  {ten, []member{{size: 8, pods: 10, available: 10}, set(3, 0)}, "[{8 0} {3 0}]"},
		"terminating pods take no room":  {ten, []member{{size: 8, pods: 8, available: 8, terminating: 2}, set(3, 0)}, "[{8 0} {5 0}]"},
		"an available new pod frees one": {ten, []member{set(8, 8), set(5, 1)}, "[{7 0} {5 0}]"},
		"a rollover drops broken pods":   {ten, []member{set(8, 8), set(5, 0), {}}, "[{8 0} {0 0} {0 0}]"},
		"and keeps those that recover":   {ten, []member{set(8, 2), set(5, 0), {}}, "[{3 8} {5 0} {0 0}]"},
		"Kubernetes' example of scaling": {bounds{replicas: 15, most: 18, least: 13}, []member{scaled(set(8, 8), 10, 13), scaled(set(5, 0), 10, 13)}, "[{11 0} {7 0}]"},
		"scaling down spares the available": {
			bounds{replicas: 4, most: 5, least: 4}, []member{scaled(set(5, 5), 10, 13), scaled(set(8, 0), 10, 13)}, "[{4 0} {1 0}]"},
		"a pause holds a rollout":      {paused, []member{set(8, 8), set(5, 5)}, "[{8 0} {5 0}]"},
		"but not a scaling":            {paused, []member{set(3, 3), {}}, "[{10 0} {0 0}]"},
		"Recreate stops the old first": {recreate, []member{set(3, 3), {}}, "[{0 0} {0 0}]"},
		"and waits for them to go":     {recreate, []member{{terminating: 1}, {}}, "[{0 0} {0 0}]"},
		"before it starts the new":     {recreate, []member{{}, {}}, "[{0 0} {3 0}]"},
	} {
		if got := fmt.Sprint(nextSizes(c.bounds, c.members, true)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAnySubsetOfAStepKeepsTheBounds(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := bounds{replicas: random.IntN(12), paused: random.IntN(4) == 0}
		b.most, b.least = b.replicas+random.IntN(4), max(b.replicas-random.IntN(4), 0)
		members := make([]member, 1+random.IntN(4))
		for i := range members {
			m := &members[i]
			m.size, m.pods = random.IntN(6), random.IntN(6)
			m.available, m.scaledFor.replicas, m.scaledFor.most = random.IntN(m.pods+1), b.replicas+random.IntN(2), 1+random.IntN(15)
		}
		var podsBefore, podsAfter, assuredBefore, assuredAfter int
		for i, next := range nextSizes(b, members, true) {
			m := members[i]
			podsBefore, podsAfter = podsBefore+max(m.size, m.pods), podsAfter+max(m.size, m.pods, next.size)
			assuredBefore, assuredAfter = assuredBefore+m.assured(), assuredAfter+min(m.assured(), next.size)
		}
		if podsAfter > max(b.most, podsBefore) || assuredAfter < min(b.least, assuredBefore) {
			t.Fatalf("seed %d: %+v and %+v give %v", seed, b, members, nextSizes(b, members, true))
		}
	}
}
