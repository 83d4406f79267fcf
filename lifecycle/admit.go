package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// refusal is why a pod does not start, with the kubelet's reason. Its zero value is no refusal.
type refusal struct {
	reason, message string
}

// misfit is a refusal for lack of room. A final one fails the pod, so that its controller can make another elsewhere.
type misfit struct {
	refusal
	final bool
}

// room is what the node can offer.
type room struct {
	allocatable v1.ResourceList
	// memoryPressure and diskPressure describe a shortage, or are "".
	memoryPressure, diskPressure string
}

func claimsOf(pod *v1.Pod) runtime.Claims {
	onePod := v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)}
	return runtime.Claims{Requests: podspec.Sum(podspec.Requests(&pod.Spec), onePod), HostPorts: podspec.HostPorts(&pod.Spec)}
}

// admit is pure. It takes the pods that wait for admission by priority and then in order, and returns those that do not fit.
// An admitted pod stays so, and a terminating one holds its claims until it is gone.
func (r room) admit(wanted []*v1.Pod, known map[types.UID]knownPod) map[types.UID]misfit {
	waiting := slices.DeleteFunc(slices.Clone(wanted), func(pod *v1.Pod) bool { return known[pod.UID].admitted || leaving(pod) })
	if len(waiting) == 0 {
		return nil
	}
	slices.SortStableFunc(waiting, func(a, b *v1.Pod) int { return cmp.Compare(podspec.Priority(&b.Spec), podspec.Priority(&a.Spec)) })
	var holders []knownPod
	for _, uid := range slices.Sorted(maps.Keys(known)) {
		if known[uid].admitted && !known[uid].finished {
			holders = append(holders, known[uid])
		}
	}
	misfits := map[types.UID]misfit{}
	for _, pod := range waiting {
		candidate := known[pod.UID]
		// A pod starts only after the earlier pods of its name have gone, so their claims are not in its way.
		others := slices.DeleteFunc(slices.Clone(holders), func(holder knownPod) bool { return holder.name == candidate.name && !holder.listed })
		why := r.refuse(pod, candidate, others)
		if why == (refusal{}) {
			if !candidate.finished {
				holders = append(holders, candidate)
			}
			continue
		}
		// A scheduler counts on the room of the pods that are on their way out, so an assigned pod waits for that.
		staying := slices.DeleteFunc(others, func(other knownPod) bool { return !other.staying || !other.listed || leaving(other.pod) })
		misfits[pod.UID] = misfit{why, desired.Assigned(pod) && r.refuse(pod, candidate, staying) != refusal{}}
	}
	return misfits
}

func (r room) refuse(pod *v1.Pod, candidate knownPod, others []knownPod) refusal {
	return cmp.Or(r.underPressure(pod), portClash(candidate, others), r.shortfall(candidate, others))
}

func (r room) underPressure(pod *v1.Pod) refusal {
	switch {
	case podspec.Priority(&pod.Spec) >= podspec.CriticalPriority:
	case r.diskPressure != "":
		return refusal{string(v1.NodeDiskPressure), "the node is short of disk space: " + r.diskPressure + "; free some, or lower --eviction-hard"}
	case r.memoryPressure != "" && podspec.QOSClass(&pod.Spec) == v1.PodQOSBestEffort:
		return refusal{string(v1.NodeMemoryPressure), "the pod requests no resources, and the node is short of memory: " + r.memoryPressure}
	}
	return refusal{}
}

func portClash(candidate knownPod, others []knownPod) refusal {
	for _, port := range candidate.claims.HostPorts {
		for _, other := range others {
			if slices.ContainsFunc(other.claims.HostPorts, func(held v1.ContainerPort) bool { return podspec.PortsOverlap(port, held) }) {
				return refusal{"NodePorts", fmt.Sprintf("host port %d/%s is held by pod %s", port.HostPort, port.Protocol, other.name)}
			}
		}
	}
	return refusal{}
}

func (r room) shortfall(candidate knownPod, others []knownPod) refusal {
	for _, name := range slices.Sorted(maps.Keys(candidate.claims.Requests)) {
		asked, total := candidate.claims.Requests[name], r.allocatable[name]
		var used resource.Quantity
		for _, other := range others {
			used.Add(other.claims.Requests[name])
		}
		needed := used.DeepCopy()
		if needed.Add(asked); !asked.IsZero() && needed.Cmp(total) > 0 {
			return refusal{"OutOf" + string(name), fmt.Sprintf("the node lacks %s: the pod needs %s, and other pods hold %s of %s", name, &asked, &used, &total)}
		}
	}
	return refusal{}
}
