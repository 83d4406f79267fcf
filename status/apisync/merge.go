package apisync

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/runtime"
	"berth/status"
)

// mergeStatus is pure. It lays the node's view of a pod over the API server's, and keeps what others own there.
func mergeStatus(remote, local *v1.Pod, generation int64) v1.PodStatus {
	old, ours := remote.Status, local.Status
	if desired.Terminal(old.Phase) && !desired.Terminal(ours.Phase) {
		return old
	}
	merged := old
	merged.StartTime, merged.QOSClass = cmp.Or(old.StartTime, ours.StartTime), cmp.Or(old.QOSClass, ours.QOSClass)
	merged.HostIP, merged.HostIPs, merged.ObservedGeneration = ours.HostIP, ours.HostIPs, generation
	if ours.PodIP != "" || !desired.Terminal(ours.Phase) {
		merged.PodIP, merged.PodIPs = ours.PodIP, ours.PodIPs
	}
	if !desired.Terminal(old.Phase) {
		merged.Phase = ours.Phase
		merged.Reason, merged.Message = apiHeadline(ours)
	}
	merged.InitContainerStatuses = mergeContainers(old.InitContainerStatuses, ours.InitContainerStatuses, ours.Phase)
	merged.ContainerStatuses = mergeContainers(old.ContainerStatuses, ours.ContainerStatuses, ours.Phase)
	merged.Conditions = mergeConditions(old, ours)
	return merged
}

// apiHeadline allows for kubectl, which shows a reason in place of the phase.
func apiHeadline(ours v1.PodStatus) (reason, message string) {
	switch {
	case ours.Reason == status.ReasonTerminating && desired.Terminal(ours.Phase):
		return "", ""
	case ours.Reason == podnet.ReasonAddressOutOfRange, ours.Reason == podnet.ReasonHostPortInUse:
		// The pod is ready, so nothing else in a list would show that it cannot be reached.
	case ours.Reason == status.ReasonTerminating, ours.Phase == v1.PodRunning:
		return "", ours.Message
	}
	return ours.Reason, ours.Message
}

// mergeContainers keeps the exits that the node has forgotten. A finished pod has nothing that waits.
func mergeContainers(old, ours []v1.ContainerStatus, phase v1.PodPhase) (merged []v1.ContainerStatus) {
	for _, c := range ours {
		var before v1.ContainerStatus
		if i := slices.IndexFunc(old, func(o v1.ContainerStatus) bool { return o.Name == c.Name }); i >= 0 {
			before = old[i]
		}
		switch {
		case !desired.Terminal(phase) || c.State.Terminated != nil:
			merged = append(merged, c)
		case before.State.Terminated != nil:
			merged = append(merged, before)
		case c.LastTerminationState.Terminated != nil:
			// Its next run never came.
			c.State, c.LastTerminationState = c.LastTerminationState, v1.ContainerState{}
			merged = append(merged, c)
		case before.State.Running != nil:
			before.Ready, before.Started, before.State = false, new(false), v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
				ContainerID: before.ContainerID, StartedAt: before.State.Running.StartedAt, ExitCode: runtime.CodeKilled,
				Reason: "ContainerStatusUnknown", Message: "the node no longer has the container",
			}}
			merged = append(merged, before)
		}
	}
	return merged
}

func mergeConditions(old, ours v1.PodStatus) []v1.PodCondition {
	merged := slices.Clone(old.Conditions)
	set := func(c v1.PodCondition, replace bool) {
		i := slices.IndexFunc(merged, func(o v1.PodCondition) bool { return o.Type == c.Type })
		switch {
		case i < 0:
			merged = append(merged, c)
		case replace || merged[i].Status != c.Status:
			// Someone else may have changed it meanwhile, as a node controller does to Ready.
			if c.LastTransitionTime.Before(&merged[i].LastTransitionTime) || merged[i].Status == c.Status && c.Type != v1.PodReady {
				c.LastTransitionTime = merged[i].LastTransitionTime
			}
			merged[i] = c
		}
	}
	for _, c := range ours.Conditions {
		switch c.Type {
		case v1.PodReadyToStartContainers, v1.PodInitialized, v1.ContainersReady:
			set(c, true)
		case v1.PodScheduled:
			set(c, false)
		case v1.PodReady:
			if set(c, true); ours.Reason == status.ReasonEvicted && desired.Terminal(ours.Phase) {
				set(v1.PodCondition{
					Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonTerminationByKubelet,
					Message: ours.Message, LastTransitionTime: c.LastTransitionTime,
				}, false)
			}
		}
	}
	return merged
}
