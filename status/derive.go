// Package status derives the status of pods, keeps it, and serves it on the local endpoint.
package status

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/runtime"
)

// Facts are all that a pod's status follows from.
type Facts struct {
	Spec     *v1.PodSpec
	Observed runtime.Pod
	// RuntimeName is the scheme of container IDs.
	RuntimeName string
	HostIP      string
	PodIPs      []string
	Started     time.Time
	// SandboxReady holds once the sandbox and its network are up.
	SandboxReady bool
	// Waiting has an entry for each container that is yet to run, or to run again, and says what it waits for.
	Waiting map[string]v1.ContainerStateWaiting
	// Unready has an entry for each running container that must get no traffic, and says why.
	Unready map[string]string
	// Ended marks a pod that will start nothing more: it is being removed, or was refused.
	Ended bool
	// Reason and Message explain the pod as a whole.
	Reason, Message string
}

// Derive is a pure function. It keeps the transition times of the conditions that have not changed since previous.
func Derive(facts Facts, previous v1.PodStatus, now time.Time) v1.PodStatus {
	status := v1.PodStatus{Reason: facts.Reason, Message: facts.Message, HostIP: facts.HostIP, HostIPs: []v1.HostIP{{IP: facts.HostIP}}}
	if !facts.Started.IsZero() {
		status.StartTime = new(metav1.NewTime(facts.Started))
	}
	for _, ip := range facts.PodIPs {
		status.PodIP, status.PodIPs = facts.PodIPs[0], append(status.PodIPs, v1.PodIP{IP: ip})
	}
	for _, container := range facts.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, facts.containerStatus(container))
	}
	status.Phase = facts.phase(status.ContainerStatuses)
	status.Conditions = facts.conditions(status)
	for i := range status.Conditions {
		status.Conditions[i].LastTransitionTime = facts.transitionTime(status.Conditions[i], previous, now)
	}
	return status
}

func (f Facts) containerStatus(container v1.Container) v1.ContainerStatus {
	status := v1.ContainerStatus{Name: container.Name, Image: container.Image, Started: new(false)}
	waiting, isWaiting := f.Waiting[container.Name]
	if !isWaiting {
		waiting.Reason = "ContainerCreating"
	}
	latest := f.Observed.Latest(container.Name)
	if latest == nil {
		status.State.Waiting = &waiting
		return status
	}
	status.ContainerID, status.ImageID, status.RestartCount = f.containerID(latest.ID), latest.Labels.ImageID, latest.Labels.Attempt
	if previous := latest.Labels.Previous; previous != nil {
		status.LastTerminationState.Terminated = f.terminated(*previous)
	}
	ended := f.terminated(runtime.Run{ID: latest.ID, StartedAt: latest.StartedAt, Exit: latest.Exit})
	switch {
	case latest.State == runtime.Exited && isWaiting:
		status.State.Waiting, status.LastTerminationState.Terminated = &waiting, ended
	case latest.State == runtime.Exited:
		status.State.Terminated = ended
	case latest.State == runtime.Created || isWaiting:
		status.State.Waiting = &waiting
	default:
		status.State.Running = &v1.ContainerStateRunning{StartedAt: metav1.NewTime(latest.StartedAt)}
		_, unready := f.Unready[container.Name]
		status.Started, status.Ready = new(true), !unready
	}
	return status
}

func (f Facts) containerID(id string) string { return f.RuntimeName + "://" + id }

func (f Facts) terminated(run runtime.Run) *v1.ContainerStateTerminated {
	return &v1.ContainerStateTerminated{
		ContainerID: f.containerID(run.ID), ExitCode: run.Exit.Code, Reason: run.Exit.Reason, Message: run.Exit.Message,
		StartedAt: metav1.NewTime(run.StartedAt), FinishedAt: metav1.NewTime(run.Exit.Time),
	}
}

func (f Facts) phase(containers []v1.ContainerStatus) v1.PodPhase {
	var neverRan, alive, failed bool
	for _, c := range containers {
		switch {
		case c.State.Terminated != nil:
			failed = failed || c.State.Terminated.ExitCode != 0
		case c.State.Running != nil || c.LastTerminationState.Terminated != nil:
			alive = true
		default:
			neverRan = true
		}
	}
	switch {
	case f.Ended && !f.Observed.AnyRunning() && (neverRan || alive):
		return v1.PodFailed
	case neverRan:
		return v1.PodPending
	case alive:
		return v1.PodRunning
	case failed:
		return v1.PodFailed
	}
	return v1.PodSucceeded
}

func (f Facts) conditions(status v1.PodStatus) []v1.PodCondition {
	var unready []string
	for _, c := range status.ContainerStatuses {
		if why := f.Unready[c.Name]; why != "" {
			unready = append(unready, fmt.Sprintf("%s (%s)", c.Name, why))
		} else if !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	var reason, message string
	switch {
	case status.Phase == v1.PodSucceeded:
		reason = "PodCompleted"
	case status.Phase == v1.PodFailed:
		reason = "PodFailed"
	case len(unready) > 0:
		reason, message = "ContainersNotReady", "containers that are not ready: "+strings.Join(unready, ", ")
	}
	return []v1.PodCondition{
		condition(v1.PodReadyToStartContainers, f.SandboxReady, "", ""),
		condition(v1.PodInitialized, true, "", ""),
		condition(v1.PodReady, reason == "", reason, message),
		condition(v1.ContainersReady, reason == "", reason, message),
		condition(v1.PodScheduled, true, "", ""),
	}
}

func condition(kind v1.PodConditionType, holds bool, reason, message string) v1.PodCondition {
	c := v1.PodCondition{Type: kind, Status: v1.ConditionFalse, Reason: reason, Message: message}
	if holds {
		c.Status = v1.ConditionTrue
	}
	return c
}

func (f Facts) transitionTime(current v1.PodCondition, previous v1.PodStatus, now time.Time) metav1.Time {
	for _, old := range previous.Conditions {
		if old.Type == current.Type && old.Status == current.Status {
			return old.LastTransitionTime
		}
	}
	if len(previous.Conditions) > 0 || f.Started.IsZero() {
		return metav1.NewTime(now)
	}
	// An adopted pod has no earlier status. Its containers tell when it last changed.
	changed := f.Started
	if current.Type == v1.PodReady || current.Type == v1.ContainersReady {
		for _, c := range f.Observed.Containers {
			for _, at := range []time.Time{c.StartedAt, c.Exit.Time} {
				if at.After(changed) {
					changed = at
				}
			}
		}
	}
	return metav1.NewTime(changed)
}
