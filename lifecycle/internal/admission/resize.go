package admission

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
	"berth/runtime"
)

// Resize is an admitted pod whose spec asks for other requests than those that it holds.
type Resize struct {
	Held    Pod
	Desired *v1.Pod
}

// AdmitResizes returns those that do not fit beside the admitted pods, which they are among. A Final one would not fit on the empty node.
func (n Node) AdmitResizes(resizes []Resize, admitted []Pod) map[types.UID]Failure {
	resizes = slices.Clone(resizes)
	slices.SortStableFunc(resizes, func(a, b Resize) int {
		return cmp.Compare(podspec.Priority(&b.Desired.Spec), podspec.Priority(&a.Desired.Spec))
	})
	held := newHoldings()
	for _, pod := range admitted {
		held.add(pod)
	}
	failures := map[types.UID]Failure{}
	// What one pod gives up may let another grow, so the first that waits goes again after each success.
	for i := 0; i < len(resizes); {
		resize := resizes[i]
		if failure := n.resize(resize, held); failure != nil {
			failures[resize.Desired.UID] = *failure
			i++
			continue
		}
		delete(failures, resize.Desired.UID)
		resizes, i = slices.Delete(resizes, i, i+1), 0
	}
	return failures
}

// resize changes what is held if the new requests fit. One that does not grow always does.
func (n Node) resize(resize Resize, held *holdings) *Failure {
	before, after := resize.Held.Reservation.Requests, ReservationOf(resize.Desired).Requests
	grown := Pod{Reservation: runtime.Reservation{Requests: v1.ResourceList{}}}
	for name, amount := range after {
		if amount.Cmp(before[name]) > 0 {
			grown.Reservation.Requests[name] = amount
		}
	}
	if failure := n.checkSize(grown); failure != nil {
		failure.Final = true
		return failure
	}
	held.release(before)
	failure := n.checkResources(grown, held)
	if failure != nil {
		after = before
	}
	held.total = podspec.Sum(held.total, after)
	return failure
}
