package podspec

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Compute is the part of a container's resources that can change while it runs: CPU in thousandths, and memory in bytes.
// It is a stored format.
type Compute struct {
	CPURequest    int64 `json:"cpuRequest,omitempty"`
	CPULimit      int64 `json:"cpuLimit,omitempty"`
	MemoryRequest int64 `json:"memoryRequest,omitempty"`
	MemoryLimit   int64 `json:"memoryLimit,omitempty"`
}

// ComputeOf takes an amount that is not set as zero.
func ComputeOf(resources v1.ResourceRequirements) Compute {
	return Compute{
		CPURequest:    resources.Requests.Cpu().MilliValue(),
		CPULimit:      resources.Limits.Cpu().MilliValue(),
		MemoryRequest: resources.Requests.Memory().Value(),
		MemoryLimit:   resources.Limits.Memory().Value(),
	}
}

// In returns the resources with these amounts in place of their own.
func (c Compute) In(resources v1.ResourceRequirements) v1.ResourceRequirements {
	own := ComputeOf(resources)
	if own == c {
		return resources
	}
	resources = *resources.DeepCopy()
	replace := func(list *v1.ResourceList, name v1.ResourceName, differs bool, amount *resource.Quantity) {
		switch {
		case !differs:
		case amount.IsZero():
			delete(*list, name)
		case *list == nil:
			*list = v1.ResourceList{name: *amount}
		default:
			(*list)[name] = *amount
		}
	}
	replace(&resources.Requests, v1.ResourceCPU, own.CPURequest != c.CPURequest, resource.NewMilliQuantity(c.CPURequest, resource.DecimalSI))
	replace(&resources.Limits, v1.ResourceCPU, own.CPULimit != c.CPULimit, resource.NewMilliQuantity(c.CPULimit, resource.DecimalSI))
	replace(&resources.Requests, v1.ResourceMemory, own.MemoryRequest != c.MemoryRequest, resource.NewQuantity(c.MemoryRequest, resource.BinarySI))
	replace(&resources.Limits, v1.ResourceMemory, own.MemoryLimit != c.MemoryLimit, resource.NewQuantity(c.MemoryLimit, resource.BinarySI))
	return resources
}

// ResizeRestarts reports whether a container's resizePolicy has it restart to get from some amounts to those in its spec.
func ResizeRestarts(container *v1.Container, from Compute) bool {
	to := ComputeOf(container.Resources)
	changed := map[v1.ResourceName]bool{
		v1.ResourceCPU:    from.CPURequest != to.CPURequest || from.CPULimit != to.CPULimit,
		v1.ResourceMemory: from.MemoryRequest != to.MemoryRequest || from.MemoryLimit != to.MemoryLimit,
	}
	return slices.ContainsFunc(container.ResizePolicy, func(policy v1.ContainerResizePolicy) bool {
		return policy.RestartPolicy == v1.RestartContainer && changed[policy.ResourceName]
	})
}

// PodCompute is what the pod as a whole may use, with its overhead.
// It has a limit if it sets one itself, or if each of its containers does.
func PodCompute(spec *v1.PodSpec) Compute {
	limits := resourcehelper.PodLimits(&v1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
	for container := range Containers(spec) {
		maps.DeleteFunc(limits, func(name v1.ResourceName, _ resource.Quantity) bool {
			limit := LimitOf(spec, container, name)
			return limit.IsZero()
		})
	}
	return ComputeOf(v1.ResourceRequirements{Requests: Requests(spec), Limits: limits})
}

// LimitOf is a container's limit, or else that of the pod as a whole.
func LimitOf(spec *v1.PodSpec, container *v1.Container, name v1.ResourceName) resource.Quantity {
	if own := container.Resources.Limits[name]; !own.IsZero() || spec.Resources == nil {
		return own
	}
	return spec.Resources.Limits[name]
}
