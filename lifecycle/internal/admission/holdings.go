package admission

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// holdings add up what some pods hold of the node, so that a check takes no longer among many.
type holdings struct {
	total  v1.ResourceList
	byPort map[int32][]Pod
	byName map[string][]Pod
}

func newHoldings() *holdings {
	return &holdings{total: v1.ResourceList{}, byPort: map[int32][]Pod{}, byName: map[string][]Pod{}}
}

func (h *holdings) add(pod Pod) {
	if pod.Finished {
		return
	}
	for name, quantity := range pod.Reservation.Requests {
		sum := h.total[name]
		sum.Add(quantity)
		h.total[name] = sum
	}
	for _, port := range pod.Reservation.HostPorts {
		h.byPort[port.HostPort] = append(h.byPort[port.HostPort], pod)
	}
	h.byName[pod.Name] = append(h.byName[pod.Name], pod)
}

func (h *holdings) release(requests v1.ResourceList) {
	for name, quantity := range requests {
		rest := h.total[name].DeepCopy()
		rest.Sub(quantity)
		h.total[name] = rest
	}
}

// usedBeside leaves out what the candidate's predecessors hold.
func (h *holdings) usedBeside(candidate Pod, name v1.ResourceName) resource.Quantity {
	used := h.total[name].DeepCopy()
	for _, namesake := range h.byName[candidate.Name] {
		if namesake.precedes(candidate) {
			used.Sub(namesake.Reservation.Requests[name])
		}
	}
	return used
}

// precedes holds for an earlier pod of the candidate's name. That goes before the candidate starts, so it is not in its way.
func (p Pod) precedes(candidate Pod) bool { return p.Name == candidate.Name && !p.Listed }
