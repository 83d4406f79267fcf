package autoscalers

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/controller/workload"
	"berth/internal/usage"
)

// These are Kubernetes' periods. They keep the work of starting up from passing for load.
const (
	// cpuInitialization is how long after its start a pod's CPU counts only if all of it was used while the pod was ready.
	cpuInitialization = 5 * time.Minute
	// initialReadinessDelay tells a pod that has never been ready from one that has stopped being so.
	initialReadinessDelay = 30 * time.Second
)

// groups sort the pods by what is known of them. Only measured has a use.
type groups struct {
	measured, missing, starting load
}

func (m resourceMetric) group(in input) (sorted groups, failed *unusable) {
	var silent *unusable
	for _, pod := range in.pods {
		requested, err := m.requestOf(pod)
		if err != nil {
			return groups{}, &unusable{m.reason, err.Error()}
		}
		one := load{pods: 1, requested: requested}
		measured, at, _ := in.reports.Of(pod)
		used, found := m.useOf(measured)
		switch {
		case pod.Status.Phase == v1.PodPending:
			sorted.starting = sorted.starting.plus(one)
		case !found:
			sorted.missing = sorted.missing.plus(one)
			if err := in.reports.Failed[pod.Spec.NodeName]; err != nil && silent == nil {
				silent = &unusable{ReasonNodeSilent, fmt.Sprintf("node %s does not tell what its pods use: %v", pod.Spec.NodeName, err)}
			}
		case m.resource == v1.ResourceCPU && isStarting(pod, at.Add(-measured.Window), in.now):
			sorted.starting = sorted.starting.plus(one)
		default:
			one.used = used
			sorted.measured = sorted.measured.plus(one)
		}
	}
	switch {
	case sorted.measured.pods == 0 && silent != nil:
		return groups{}, silent
	case sorted.measured.pods == 0:
		return groups{}, &unusable{ReasonAwaitingMetrics, "no pod has been ready for long enough to be measured"}
	case m.allowed(sorted.measured) == 0:
		return groups{}, &unusable{m.reason, fmt.Sprintf("the pods request no %s; raise the request, or use the target type AverageValue", m.resource)}
	}
	return sorted, nil
}

func isStarting(pod *v1.Pod, measuredFrom, now time.Time) bool {
	ready := workload.Condition(pod, v1.PodReady)
	started := pod.Status.StartTime
	if started == nil || ready.Type == "" {
		return true
	}
	if now.Before(started.Add(cpuInitialization)) {
		// The stored time is cut to a second.
		return ready.Status != v1.ConditionTrue || measuredFrom.Before(ready.LastTransitionTime.Add(time.Second))
	}
	return ready.Status != v1.ConditionTrue && ready.LastTransitionTime.Time.Before(started.Add(initialReadinessDelay))
}

func (m resourceMetric) useOf(pod usage.Pod) (used float64, found bool) {
	for name, container := range pod.Containers {
		if m.container != "" && name != m.container {
			continue
		}
		found = true
		if m.resource == v1.ResourceCPU {
			used += float64(container.NanoCores) / 1e6
		} else {
			used += float64(container.MemoryBytes) * 1000
		}
	}
	return used, found
}

// requestOf is 0 for a target that is not a utilization.
func (m resourceMetric) requestOf(pod *v1.Pod) (requested float64, err error) {
	needed := m.target.AverageUtilization != nil
	if whole := pod.Spec.Resources; needed && m.container == "" && whole != nil {
		if request, set := whole.Requests[m.resource]; set {
			return thousandths(request), nil
		}
	}
	found := false
	for _, container := range lastingContainers(&pod.Spec) {
		if m.container != "" && container.Name != m.container {
			continue
		}
		found = true
		request, set := container.Resources.Requests[m.resource]
		if needed && !set {
			return 0, fmt.Errorf("container %s of pod %s has no request for %s; add one, or use the target type AverageValue", container.Name, pod.Name, m.resource)
		}
		if needed {
			requested += thousandths(request)
		}
	}
	if !found {
		return 0, fmt.Errorf("pod %s has no container %s", pod.Name, m.container)
	}
	return requested, nil
}

// lastingContainers are the sidecars and the ordinary containers.
func lastingContainers(spec *v1.PodSpec) (containers []v1.Container) {
	for _, container := range spec.InitContainers {
		if podspec.IsSidecar(&container) {
			containers = append(containers, container)
		}
	}
	return append(containers, spec.Containers...)
}
