package admission_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan/plantest"
)

func TestAdmissionNeverOvercommitsAndLeavesNoFittingPodOut(t *testing.T) {
	node := admission.Node{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("100"), v1.ResourceCPU: resource.MustParse("1")}}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var candidates []admission.Candidate
		requested := map[types.UID]int64{}
		for i := range 1 + random.IntN(10) {
			pod := plantest.StaticPod(fmt.Sprint("pod", i), "a")
			pod.Spec.Priority = new(random.Int32N(3))
			requested[pod.UID] = random.Int64N(700)
			pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: *resource.NewMilliQuantity(requested[pod.UID], resource.DecimalSI)}
			candidates = append(candidates, candidate(pod))
		}
		failures, free := node.Admit(candidates, nil), int64(1000)
		for uid, milliCPU := range requested {
			if _, failed := failures[uid]; !failed {
				free -= milliCPU
			}
		}
		if free < 0 {
			t.Fatalf("seed %d: overcommitted by %dm", seed, -free)
		}
		for uid, failure := range failures {
			if failure.Reason != "OutOfcpu" || requested[uid] <= free {
				t.Fatalf("seed %d: %s asks for %dm of %dm free, and got %+v", seed, uid, requested[uid], free, failure)
			}
		}
	}
}

func candidate(pod *v1.Pod) admission.Candidate {
	return admission.Candidate{Pod: admission.Pod{Name: pod.Name, Reservation: admission.ReservationOf(pod), Listed: true}, Desired: pod}
}

func TestPressureAndPorts(t *testing.T) {
	withPort := func(pod *v1.Pod) {
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{HostPort: 80, Protocol: v1.ProtocolTCP}}
	}
	withRequest := func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceMemory: resource.MustParse("1Mi")}
	}
	critical := func(pod *v1.Pod) { pod.Spec.Priority = new(int32(2_000_000_000)) }
	for name, c := range map[string]struct {
		pressure v1.NodeConditionType
		change   func(*v1.Pod)
		// holder is the name of a pod that holds port 80, and that no source lists.
		holder string
		want   admission.Cause
	}{
		"disk pressure":                     {pressure: v1.NodeDiskPressure, change: withRequest, want: admission.DiskPressure},
		"a critical pod under it":           {pressure: v1.NodeDiskPressure, change: critical},
		"no request under memory pressure":  {pressure: v1.NodeMemoryPressure, change: withPort, want: admission.MemoryPressure},
		"a request under memory pressure":   {pressure: v1.NodeMemoryPressure, change: withRequest},
		"a port that another pod holds":     {change: withPort, holder: "other", want: admission.PortConflict},
		"a port that its predecessor holds": {change: withPort, holder: "web"},
	} {
		node := admission.Node{
			Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("100"), v1.ResourceMemory: resource.MustParse("1Gi")},
			Pressure:    map[v1.NodeConditionType]string{c.pressure: "too little is left"},
		}
		pod, holder := plantest.StaticPod("web", "a"), plantest.StaticPod("holder", "a")
		c.change(pod)
		if c.holder != "" {
			withPort(holder)
		}
		failures := node.Admit([]admission.Candidate{candidate(pod)}, []admission.Pod{{Name: c.holder, Reservation: admission.ReservationOf(holder)}})
		if got := failures[pod.UID]; got.Cause != c.want {
			t.Errorf("%s: got %+v, want the cause %d", name, got, c.want)
		}
	}
}

func TestAShortageIsToldInOneUnit(t *testing.T) {
	amounts := func(cpu, memory string) v1.ResourceList {
		return v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory)}
	}
	node := admission.Node{Allocatable: amounts("2", "8000000Ki")}
	node.Allocatable[v1.ResourcePods] = resource.MustParse("100")
	holder := plantest.StaticPod("holder", "a")
	holder.Spec.Containers[0].Resources.Requests = amounts("1100m", "8G")
	for _, c := range []struct {
		cpu, memory string
		cause       admission.Cause
		want        string
	}{
		{"1", "64Gi", admission.NodeTooSmall, "the node is too small: the pod needs 64Gi of memory, and the node has 7.62Gi for all its pods"},
		{"0", "8000001Ki", admission.NodeTooSmall, "the node is too small: the pod needs 7.63Gi of memory, and the node has 7.62Gi for all its pods"},
		{"2500m", "0", admission.NodeTooSmall, "the node is too small: the pod needs 2.5 of cpu, and the node has 2 for all its pods"},
		{"0", "512Mi", admission.InsufficientResource, "the node lacks memory: the pod needs 512Mi, and other pods hold 7630Mi of 7812Mi"},
		{"950m", "0", admission.InsufficientResource, "the node lacks cpu: the pod needs 0.95, and other pods hold 1.1 of 2"},
	} {
		pod := plantest.StaticPod("web", "a")
		pod.Spec.Containers[0].Resources.Requests = amounts(c.cpu, c.memory)
		got := node.Admit([]admission.Candidate{candidate(pod)}, []admission.Pod{candidate(holder).Pod})[pod.UID]
		if got.Cause != c.cause || got.Message != c.want {
			t.Errorf("got %+v, want the cause %d and %q", got, c.cause, c.want)
		}
	}
}
