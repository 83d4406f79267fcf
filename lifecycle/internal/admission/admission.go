// Package admission decides which pods fit on the node. It is pure.
package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/cdi"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// Node is what the node can offer.
type Node struct {
	Name        string
	Labels      map[string]string
	Allocatable v1.ResourceList
	// Extended are the extended resources that the Node had when it was last read.
	Extended v1.ResourceList
	// Devices go before an extended resource of their kind.
	Devices cdi.Inventory
	// Pressure has an entry for each pressure condition that holds, and describes the shortage.
	Pressure map[v1.NodeConditionType]string
}

// Pod is a pod that holds a part of the node, or asks to.
type Pod struct {
	// Name is NAMESPACE/NAME as in a cluster, and Shown is that for people.
	Name, Shown string
	Reservation runtime.Reservation
	Devices     runtime.DeviceNames
	// Listed means that a source has the pod now.
	Listed bool
	// Staying means that the pod is known not to be on its way out.
	Staying bool
	// Finished means that the pod will not run again, so it holds nothing.
	Finished bool
}

// Candidate is a pod that waits for admission.
type Candidate struct {
	Pod
	Desired *v1.Pod
}

// Cause is the kind of an admission failure.
type Cause int

// The causes. The zero value is none.
const (
	NameConflict Cause = iota + 1
	DiskPressure
	MemoryPressure
	PortConflict
	NodeTooSmall
	NodeMismatch
	TooManyPods
	InsufficientResource
	InsufficientExtendedResource
	DeviceMissing
)

// Failure is why a pod is not admitted. Reason is the kubelet's.
type Failure struct {
	Cause           Cause
	Reason, Message string
	// OthersHold means that the pod would have the resource without the other pods.
	OthersHold bool
	// Final fails the pod, so that its controller can make another elsewhere. Any other pod waits.
	Final bool
}

// Failed is false for the zero value.
func (f Failure) Failed() bool { return f != Failure{} }

// NameTaken is the failure of a pod that has the name of one from the node's manifests.
func NameTaken(pod *v1.Pod) Failure {
	return Failure{Cause: NameConflict, Reason: "NameTaken", Message: "a static pod of this node has the same name; rename one of them", Final: desired.Assigned(pod)}
}

// ReservationOf is what a pod holds of the node once it is admitted.
func ReservationOf(pod *v1.Pod) runtime.Reservation {
	onePod := v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)}
	return runtime.Reservation{Requests: podspec.Sum(podspec.Requests(&pod.Spec), onePod), HostPorts: podspec.HostPorts(&pod.Spec)}
}

// Admit takes the candidates by priority and then in order, and returns those that do not fit beside the admitted pods.
// A terminating pod holds its reservation until it is gone.
func (n Node) Admit(candidates []Candidate, admitted []Pod) map[types.UID]Failure {
	candidates = slices.Clone(candidates)
	slices.SortStableFunc(candidates, func(a, b Candidate) int {
		return cmp.Compare(podspec.Priority(&b.Desired.Spec), podspec.Priority(&a.Desired.Spec))
	})
	all, staying := newHoldings(), newHoldings()
	hold := func(pod Pod) {
		all.add(pod)
		if pod.Staying {
			staying.add(pod)
		}
	}
	for _, pod := range admitted {
		hold(pod)
	}
	failures := map[types.UID]Failure{}
	for _, candidate := range candidates {
		failure := n.check(candidate, all)
		if failure == nil {
			hold(candidate.Pod)
			continue
		}
		// A scheduler counts on the resources of the pods that are on their way out, so an assigned pod waits for those.
		// It also waits for an extended resource, of which the scheduler may know before the node does.
		lasting := n.check(candidate, staying)
		failure.Final = desired.Assigned(candidate.Desired) && lasting != nil && lasting.Cause != InsufficientExtendedResource && lasting.Cause != DeviceMissing
		failures[candidate.Desired.UID] = *failure
	}
	return failures
}

// check returns nil for a pod that fits.
func (n Node) check(candidate Candidate, held *holdings) *Failure {
	return cmp.Or(n.checkSelector(candidate.Desired), n.checkSize(candidate.Pod), n.checkPressure(&candidate.Desired.Spec), checkPorts(candidate.Pod, held), n.checkResources(candidate.Pod, held))
}

// checkSelector stands in for the scheduler, which a local pod has not passed.
func (n Node) checkSelector(pod *v1.Pod) *Failure {
	if !desired.Local(pod) {
		return nil
	}
	self := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
	// Validation has refused the terms that cannot be parsed.
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(self); matches {
		return nil
	}
	return &Failure{Cause: NodeMismatch, Reason: "NodeAffinity", Message: "the node's labels do not match its nodeSelector or nodeAffinity"}
}

func (n Node) checkPressure(spec *v1.PodSpec) *Failure {
	if podspec.Priority(spec) >= podspec.CriticalPriority {
		return nil
	}
	if shortage, short := n.Pressure[v1.NodeDiskPressure]; short {
		message := "the node is short of disk space: " + shortage + "; free some, or lower --eviction-hard"
		return &Failure{Cause: DiskPressure, Reason: string(v1.NodeDiskPressure), Message: message}
	}
	if shortage, short := n.Pressure[v1.NodeMemoryPressure]; short && podspec.QOSClass(spec) == v1.PodQOSBestEffort {
		message := "the pod requests no resources, and the node is short of memory: " + shortage
		return &Failure{Cause: MemoryPressure, Reason: string(v1.NodeMemoryPressure), Message: message}
	}
	return nil
}

func checkPorts(candidate Pod, held *holdings) *Failure {
	for _, port := range candidate.Reservation.HostPorts {
		overlaps := func(held v1.ContainerPort) bool { return podspec.PortsOverlap(port, held) }
		for _, other := range held.byPort[port.HostPort] {
			if !other.precedes(candidate) && slices.ContainsFunc(other.Reservation.HostPorts, overlaps) {
				message := fmt.Sprintf("host port %d/%s is held by pod %s", port.HostPort, port.Protocol, cmp.Or(other.Shown, other.Name))
				return &Failure{Cause: PortConflict, Reason: "NodePorts", Message: message}
			}
		}
	}
	return nil
}

// checkSize finds a request that the node could not meet if it were empty.
func (n Node) checkSize(candidate Pod) *Failure {
	for _, name := range slices.Sorted(maps.Keys(candidate.Reservation.Requests)) {
		requested, allocatable := candidate.Reservation.Requests[name], n.Allocatable[name]
		if name != v1.ResourcePods && !podspec.IsExtended(name) && requested.Cmp(allocatable) > 0 {
			unit := unitFor(name, requested, allocatable)
			message := fmt.Sprintf("the node is too small: the pod needs %s of %s, and the node has %s for all its pods", unit.atLeast(requested), name, unit.atMost(allocatable))
			return &Failure{Cause: NodeTooSmall, Reason: "OutOf" + string(name), Message: message}
		}
	}
	return nil
}

func (n Node) checkResources(candidate Pod, held *holdings) *Failure {
	for _, name := range slices.Sorted(maps.Keys(candidate.Reservation.Requests)) {
		requested := candidate.Reservation.Requests[name]
		allocatable, cause := n.Allocatable[name], InsufficientResource
		if podspec.IsExtended(name) {
			allocatable, cause = n.Extended[name], InsufficientExtendedResource
		}
		if _, isDevice := n.Devices[name]; isDevice {
			allocatable = *resource.NewQuantity(int64(len(n.Devices.Present(name))), resource.DecimalSI)
		}
		used := held.usedBeside(candidate, name)
		needed := used.DeepCopy()
		needed.Add(requested)
		if requested.IsZero() || needed.Cmp(allocatable) <= 0 {
			continue
		}
		if name == v1.ResourcePods {
			return &Failure{Cause: TooManyPods, Reason: "OutOfpods", Message: fmt.Sprintf("the node has its limit of %d pods", allocatable.Value())}
		}
		unit := unitFor(name, requested, allocatable)
		message := fmt.Sprintf("the node lacks %s: the pod needs %s, and other pods hold %s of %s", name, unit.atLeast(requested), unit.atLeast(used), unit.atMost(allocatable))
		if missing := n.missingDevice(name); missing != "" {
			return &Failure{Cause: DeviceMissing, Reason: "OutOf" + string(name), Message: message + "; " + missing}
		}
		return &Failure{Cause: cause, Reason: "OutOf" + string(name), Message: message, OthersHold: !used.IsZero() && requested.Cmp(allocatable) <= 0}
	}
	return nil
}
