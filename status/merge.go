package status

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// Merge is pure. It lays the node's view of a pod over the API server's, and keeps what others own there.
func Merge(remote, localPod *v1.Pod, generation int64) v1.PodStatus {
	old, local := remote.Status, localPod.Status
	if desired.Terminal(old.Phase) && !desired.Terminal(local.Phase) {
		return old
	}
	merged := old
	merged.StartTime = cmp.Or(old.StartTime, local.StartTime)
	merged.QOSClass = cmp.Or(old.QOSClass, local.QOSClass)
	merged.HostIP = local.HostIP
	merged.HostIPs = local.HostIPs
	merged.ObservedGeneration = generation
	if local.PodIP != "" || !desired.Terminal(local.Phase) {
		merged.PodIP = local.PodIP
		merged.PodIPs = local.PodIPs
	}
	if !desired.Terminal(old.Phase) {
		merged.Phase = local.Phase
		merged.Reason, merged.Message = apiReason(local)
	}
	rejected := desired.Terminal(local.Phase) && len(old.ContainerStatuses) == 0 && !anyCreated(local) && remote.DeletionTimestamp == nil
	if !rejected {
		merged.InitContainerStatuses = mergeContainers(old.InitContainerStatuses, local.InitContainerStatuses, local.Phase)
		merged.ContainerStatuses = mergeContainers(old.ContainerStatuses, local.ContainerStatuses, local.Phase)
	}
	// The API server knows nothing of a debug session's.
	ephemeral := slices.DeleteFunc(slices.Clone(local.EphemeralContainerStatuses), func(c v1.ContainerStatus) bool { return podspec.Ephemeral(&remote.Spec, c.Name) == nil })
	merged.EphemeralContainerStatuses = mergeContainers(old.EphemeralContainerStatuses, ephemeral, local.Phase)
	merged.Conditions = mergeConditions(old, local, generation)
	return merged
}

// apiReason allows for kubectl, which shows a reason in place of the phase.
func apiReason(local v1.PodStatus) (reason, message string) {
	switch {
	case local.Reason == ReasonTerminating && desired.Terminal(local.Phase):
		return "", ""
	case local.Reason == podnet.ReasonAddressOutOfRange, local.Reason == podnet.ReasonHostPortInUse:
		// The pod is ready, so nothing else in a list would show that it cannot be reached.
	case local.Reason == ReasonTerminating, local.Phase == v1.PodRunning:
		return "", local.Message
	}
	return local.Reason, local.Message
}

// anyCreated is false for a pod that the node has rejected, whose reason no container's state may hide.
func anyCreated(status v1.PodStatus) bool {
	return slices.ContainsFunc(slices.Concat(status.InitContainerStatuses, status.ContainerStatuses), func(c v1.ContainerStatus) bool { return c.ContainerID != "" || c.State.Waiting == nil })
}

// mergeContainers keeps the exits that the node has forgotten. As with the kubelet, in a finished pod only what an init container has held up still waits.
func mergeContainers(old, local []v1.ContainerStatus, phase v1.PodPhase) (merged []v1.ContainerStatus) {
	for _, c := range local {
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
			c.State = c.LastTerminationState
			c.LastTerminationState = v1.ContainerState{}
			merged = append(merged, c)
		case before.State.Running != nil:
			before.Ready = false
			before.Started = new(false)
			before.State = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
				ContainerID: before.ContainerID,
				StartedAt:   before.State.Running.StartedAt,
				ExitCode:    runtime.CodeKilled,
				Reason:      "ContainerStatusUnknown",
				Message:     "the node no longer has the container",
			}}
			merged = append(merged, before)
		case c.State.Waiting != nil && c.State.Waiting.Reason == reasonInitializing:
			merged = append(merged, c)
		default:
			c.State = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
				ExitCode: runtime.CodeKilled, Reason: "ContainerStatusUnknown", Message: "the pod ended before the container had run",
			}}
			merged = append(merged, c)
		}
	}
	return merged
}

func mergeConditions(old, local v1.PodStatus, generation int64) []v1.PodCondition {
	merged := slices.DeleteFunc(slices.Clone(old.Conditions), func(c v1.PodCondition) bool {
		ofResize := c.Type == v1.PodResizePending || c.Type == v1.PodResizeInProgress
		return ofResize && !slices.ContainsFunc(local.Conditions, func(now v1.PodCondition) bool { return now.Type == c.Type })
	})
	set := func(c v1.PodCondition, replace bool) {
		c.ObservedGeneration = generation
		i := slices.IndexFunc(merged, func(o v1.PodCondition) bool { return o.Type == c.Type })
		switch {
		case i < 0:
			merged = append(merged, c)
		case replace || merged[i].Status != c.Status:
			// Someone else may have changed it meanwhile, as a node controller does to Ready.
			if c.LastTransitionTime.Before(&merged[i].LastTransitionTime) || (merged[i].Status == c.Status && c.Type != v1.PodReady) {
				c.LastTransitionTime = merged[i].LastTransitionTime
			}
			merged[i] = c
		case c.Type == v1.PodScheduled:
			merged[i].ObservedGeneration = generation
		}
	}
	for _, c := range local.Conditions {
		switch c.Type {
		case v1.PodReadyToStartContainers, v1.PodInitialized, v1.ContainersReady, v1.PodResizePending, v1.PodResizeInProgress:
			set(c, true)
		case v1.PodScheduled:
			set(c, false)
		case v1.PodReady:
			set(c, true)
			if local.Reason == ReasonEvicted && desired.Terminal(local.Phase) {
				set(v1.PodCondition{
					Type:               v1.DisruptionTarget,
					Status:             v1.ConditionTrue,
					Reason:             v1.PodReasonTerminationByKubelet,
					Message:            local.Message,
					LastTransitionTime: c.LastTransitionTime,
				}, false)
			}
		}
	}
	return merged
}

// AsStored cuts a status's times to whole seconds, as the API server will.
func AsStored(podStatus v1.PodStatus) (stored v1.PodStatus, err error) {
	raw, err := podStatus.Marshal()
	if err != nil {
		return stored, fmt.Errorf("encoding the status: %w", err)
	}
	if err := stored.Unmarshal(raw); err != nil {
		return stored, fmt.Errorf("decoding the status: %w", err)
	}
	return stored, nil
}
