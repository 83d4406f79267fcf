package containerspec

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/cgroup"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// CheckLimits fails for a limit that the node cannot enforce, which Docker would drop in silence.
func (n Node) CheckLimits(pod *v1.Pod, container *v1.Container) error {
	switch limits := computeOf(pod, container); {
	case limits.MemoryLimit > 0 && slices.Contains(n.MissingControllers, "memory"):
		return errors.New("it has a memory limit, and the node has no memory cgroup to enforce that; remove the limit, or " + cgroup.EnableMemoryRemedy)
	case limits.CPULimit > 0 && slices.Contains(n.MissingControllers, "cpu"):
		return errors.New("it has a CPU limit, and the node has no CPU cgroup to enforce that; remove the limit, or see berth-agent doctor")
	}
	return nil
}

// computeOf gives a container without a limit that of its pod, by which a program may size itself.
func computeOf(pod *v1.Pod, container *v1.Container) podspec.Compute {
	compute := podspec.ComputeOf(container.Resources)
	cpu, memory := podspec.LimitOf(&pod.Spec, container, v1.ResourceCPU), podspec.LimitOf(&pod.Spec, container, v1.ResourceMemory)
	compute.CPULimit, compute.MemoryLimit = cpu.MilliValue(), memory.Value()
	return compute
}

// Resources are a container's.
func (n Node) Resources(pod *v1.Pod, container *v1.Container) runtime.Resources {
	compute := computeOf(pod, container)
	if _, requested := container.Resources.Requests[v1.ResourceCPU]; !requested {
		compute.CPURequest = compute.CPULimit
	}
	resources := runtime.ResourcesOf(compute)
	resources.OOMScoreAdjust = max(n.oomScoreAdjust(pod, container), n.MinOOMScoreAdjust)
	return resources
}

// Cgroup is the pod's.
func (n Node) Cgroup(pod *v1.Pod) runtime.PodCgroup {
	resources := runtime.ResourcesOf(podspec.PodCompute(&pod.Spec))
	resources.PIDs = n.MaxPIDs
	return runtime.PodCgroup{UID: pod.UID, Class: podspec.QOSClass(&pod.Spec), Resources: resources}
}

// oomScoreAdjust has the kernel kill first what has asked for least, and a sidecar no sooner than what it serves.
func (n Node) oomScoreAdjust(pod *v1.Pod, container *v1.Container) int {
	spec := &pod.Spec
	switch class := podspec.QOSClass(spec); {
	case class == v1.PodQOSGuaranteed, podspec.Priority(spec) > podspec.CriticalPriority:
		return -997
	case class == v1.PodQOSBestEffort:
		return 1000
	}
	request := container.Resources.Requests.Memory().Value()
	if podspec.IsSidecar(container) && InitPosition(pod, container) > 0 {
		smallest := slices.MinFunc(spec.Containers, func(a, b v1.Container) int { return a.Resources.Requests.Memory().Cmp(*b.Resources.Requests.Memory()) })
		request = max(request, smallest.Resources.Requests.Memory().Value())
	}
	// The containers share what the pod requests beyond their sum.
	if spec.Resources != nil {
		own := podspec.ContainerRequests(spec)
		request += max(spec.Resources.Requests.Memory().Value()-own.Memory().Value(), 0) / int64(len(spec.InitContainers)+len(spec.Containers))
	}
	return int(min(max(1000-1000*min(request, n.MemoryBytes)/max(n.MemoryBytes, 1), 3), 999))
}
