package podspec

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

// CriticalPriority and above is never evicted, and admitted under pressure.
const CriticalPriority = 2_000_000_000

// Priority knows the two built-in classes, as a static pod has no API server to resolve them.
func Priority(spec *v1.PodSpec) int32 {
	switch spec.PriorityClassName {
	case "system-node-critical":
		return CriticalPriority + 1000
	case "system-cluster-critical":
		return CriticalPriority
	}
	return ptr.Deref(spec.Priority, 0)
}

// Requests is what the pod asks for as a whole, or else the most that its containers ask for at any one time, with its overhead.
func Requests(spec *v1.PodSpec) v1.ResourceList {
	return requests(&v1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
}

// Held is Requests for a scheduler. While a resize is under way, it counts the larger of the old and the new amounts.
func Held(pod *v1.Pod) v1.ResourceList {
	return requests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
}

// ContainerRequests leaves out the pod's own requests and its overhead.
func ContainerRequests(spec *v1.PodSpec) v1.ResourceList {
	return requests(&v1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{SkipPodLevelResources: true, ExcludeOverhead: true})
}

// requests leaves out those of zero, which fit on a node that lacks the resource.
func requests(pod *v1.Pod, options resourcehelper.PodResourcesOptions) v1.ResourceList {
	list := resourcehelper.PodRequests(pod, options)
	maps.DeleteFunc(list, func(_ v1.ResourceName, quantity resource.Quantity) bool { return quantity.Sign() <= 0 })
	return list
}

// MemoryVolumeLimit is the most bytes that the pod's emptyDir volumes in memory may hold: what its containers' limits
// allow at any one time, with its overhead. It is 0 if a container without a limit can write to such a volume.
func MemoryVolumeLimit(spec *v1.PodSpec) int64 {
	inMemory := sets.New[string]()
	for _, volume := range spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.Medium == v1.StorageMediumMemory {
			inMemory.Insert(volume.Name)
		}
	}
	writes := func(mount v1.VolumeMount) bool { return !mount.ReadOnly && inMemory.Has(mount.Name) }
	for container := range Containers(spec) {
		if limit := LimitOf(spec, container, v1.ResourceMemory); limit.IsZero() && slices.ContainsFunc(container.VolumeMounts, writes) {
			return 0
		}
	}
	limits := resourcehelper.PodLimits(&v1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	return limits.Memory().Value()
}

// Sum adds resource lists into a new one.
func Sum(lists ...v1.ResourceList) v1.ResourceList {
	total := v1.ResourceList{}
	for _, list := range lists {
		for name, quantity := range list {
			sum := total[name].DeepCopy()
			sum.Add(quantity)
			total[name] = sum
		}
	}
	return total
}

// QOSClass is Guaranteed when every container's CPU and memory requests equal its limits, and BestEffort when none has any.
func QOSClass(spec *v1.PodSpec) v1.PodQOSClass {
	var all []v1.ResourceRequirements
	for container := range Containers(spec) {
		all = append(all, container.Resources)
	}
	// Resources of the pod as a whole take the place of its containers'.
	if whole := spec.Resources; whole != nil && len(whole.Requests)+len(whole.Limits) > 0 {
		all = []v1.ResourceRequirements{*whole}
	}
	anySet := false
	allEqual := true
	for _, resources := range all {
		for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
			request := resources.Requests[name]
			limit := resources.Limits[name]
			anySet = anySet || !request.IsZero() || !limit.IsZero()
			allEqual = allEqual && !limit.IsZero() && request.Cmp(limit) == 0
		}
	}
	switch {
	case !anySet:
		return v1.PodQOSBestEffort
	case allEqual:
		return v1.PodQOSGuaranteed
	}
	return v1.PodQOSBurstable
}

// ValidateQuantity checks an amount of a resource, be it a container's or a node's.
func ValidateQuantity(at *field.Path, name v1.ResourceName, quantity resource.Quantity) field.ErrorList {
	c := &checker{}
	apifield.InvalidIf(c, quantity.Sign() < 0, at, quantity.String(), "must be greater than or equal to 0")
	countable := name == v1.ResourcePods || IsExtended(name)
	apifield.InvalidIf(c, countable && quantity.MilliValue()%1000 != 0, at, quantity.String(), "must be a whole number")
	return c.Errors
}

// ValidateResources checks the names and amounts in a list.
func ValidateResources(at *field.Path, list v1.ResourceList) field.ErrorList {
	c := &checker{}
	c.resourceList(at, list)
	return c.Errors
}

// IsExtended reports whether a resource is a vendor's, such as example.com/gpu.
func IsExtended(name v1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
}

// Filled returns the list with the amounts that only defaults has. It may change the list.
func Filled(list, defaults v1.ResourceList) v1.ResourceList {
	for name, amount := range defaults {
		if _, set := list[name]; set {
			continue
		}
		if list == nil {
			list = v1.ResourceList{}
		}
		list[name] = amount.DeepCopy()
	}
	return list
}
