package admission_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan/plantest"
)

func TestResizesNeverOvercommitAndLeaveNoneOutThatFits(t *testing.T) {
	node := admission.Node{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("100"), v1.ResourceCPU: resource.MustParse("1")}}
	asking := func(name string, milliCPU int64) *v1.Pod {
		pod := plantest.AssignedPod(name, "a")
		pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)}
		return pod
	}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var admitted []admission.Pod
		var resizes []admission.Resize
		var held, wanted [5]int64
		for i := range held {
			held[i], wanted[i] = random.Int64N(200), random.Int64N(1+random.Int64N(1500))
			admitted = append(admitted, candidate(asking(fmt.Sprint(i), held[i])).Pod)
			resizes = append(resizes, admission.Resize{Held: admitted[i], Desired: asking(fmt.Sprint(i), wanted[i])})
		}
		failures, free := node.AdmitResizes(resizes, admitted), int64(1000)
		for i, resize := range resizes {
			if _, failed := failures[resize.Desired.UID]; !failed {
				held[i] = wanted[i]
			}
			free -= held[i]
		}
		if free < 0 {
			t.Fatalf("seed %d: overcommitted by %dm", seed, -free)
		}
		for i, resize := range resizes {
			if failure, failed := failures[resize.Desired.UID]; failed && (wanted[i]-held[i] <= free || failure.Final != (wanted[i] > 1000)) {
				t.Fatalf("seed %d: from %dm to %dm, with %dm free, got %+v", seed, held[i], wanted[i], free, failure)
			}
		}
	}
}
