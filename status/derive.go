// Package status derives the status of pods and of the node, and keeps it. Package httpapi serves it, and apisync writes it to the API server.
package status

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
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
	// Starting is true for each running container whose startup probe has not passed.
	Starting map[string]bool
	// Resources are those that the runs have, by container ID. The Spec has those that the node has allocated.
	Resources map[string]podspec.Compute
	// Resize has the conditions of a resize that waits or is under way.
	Resize []v1.PodCondition
	// Messages are termination messages by container ID.
	Messages map[string]string
	// Gates are the conditions that others have set, for the readiness gates.
	Gates []v1.PodCondition
	// Initialized holds once every init container has completed, or started if it is a sidecar.
	Initialized bool
	// Ended marks a pod that will start nothing more, and Failed one that has failed whatever its exit codes are.
	Ended, Failed bool
	// Reason and Message explain the pod as a whole.
	Reason, Message string
}

// The kubelet's reasons for a container that waits for no failure.
const (
	reasonCreating     = "ContainerCreating"
	reasonInitializing = "PodInitializing"
)

// Derive is a pure function. It keeps the transition times of the conditions that have not changed since previous.
func Derive(facts Facts, previous v1.PodStatus, now time.Time) v1.PodStatus {
	status := v1.PodStatus{Reason: facts.Reason, Message: facts.Message, HostIP: facts.HostIP, HostIPs: []v1.HostIP{{IP: facts.HostIP}}}
	if !facts.Started.IsZero() {
		status.StartTime = new(metav1.NewTime(facts.Started))
	}
	for _, ip := range facts.PodIPs {
		status.PodIP = facts.PodIPs[0]
		status.PodIPs = append(status.PodIPs, v1.PodIP{IP: ip})
	}
	for _, container := range facts.Spec.InitContainers {
		derived := facts.containerStatus(container)
		if !podspec.IsSidecar(&container) {
			derived.Ready = derived.State.Terminated != nil && derived.State.Terminated.ExitCode == 0
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, derived)
	}
	for _, container := range facts.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, facts.containerStatus(container))
	}
	for _, container := range facts.Spec.EphemeralContainers {
		derived := facts.containerStatus(*podspec.AsContainer(&container))
		derived.Ready, derived.Started, derived.Resources = false, nil, nil
		status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, derived)
	}
	status.Phase = facts.phase(status.ContainerStatuses)
	status.QOSClass = podspec.QOSClass(facts.Spec)
	status.Conditions = facts.conditions(status)
	for i := range status.Conditions {
		status.Conditions[i].LastTransitionTime = facts.transitionTime(status.Conditions[i], previous, now)
	}
	return status
}

func (f Facts) containerStatus(container v1.Container) v1.ContainerStatus {
	status := v1.ContainerStatus{Name: container.Name, Image: container.Image, Started: new(false), AllocatedResources: container.Resources.Requests}
	waiting, isWaiting := f.Waiting[container.Name]
	if !isWaiting {
		waiting.Reason = reasonCreating
	}
	latest := f.Observed.Latest(container.Name)
	if waiting.Reason == reasonCreating && f.initializing() && podspec.Ephemeral(f.Spec, container.Name) == nil {
		waiting.Reason = reasonInitializing
	}
	if latest == nil {
		status.State.Waiting = &waiting
		return status
	}
	status.ContainerID = f.containerID(latest.ID)
	status.ImageID = latest.Labels.ImageID
	status.RestartCount = latest.Labels.Attempt
	if latest.User != nil {
		status.User = &v1.ContainerUser{Linux: latest.User}
	}
	status.Resources = new(container.Resources)
	if resources, known := f.Resources[latest.ID]; known {
		status.Resources = new(resources.In(container.Resources))
	}
	if previous := latest.Labels.Previous; previous != nil {
		status.LastTerminationState.Terminated = f.terminated(*previous)
	}
	ended := f.terminated(runtime.Run{ID: latest.ID, StartedAt: latest.StartedAt, Exit: latest.Exit})
	switch {
	case latest.State == runtime.Exited && isWaiting:
		status.State.Waiting = &waiting
		status.LastTerminationState.Terminated = ended
	case latest.State == runtime.Exited:
		status.State.Terminated = ended
	case latest.State == runtime.Created || isWaiting:
		status.State.Waiting = &waiting
	default:
		status.State.Running = &v1.ContainerStateRunning{StartedAt: metav1.NewTime(latest.StartedAt)}
		_, unready := f.Unready[container.Name]
		status.Started = new(!f.Starting[container.Name])
		status.Ready = !unready
	}
	return status
}

// initializing holds until the init containers have had their turn. A container that exists proves that they have.
func (f Facts) initializing() bool {
	exists := func(container v1.Container) bool { return f.Observed.Latest(container.Name) != nil }
	return len(f.Spec.InitContainers) > 0 && !f.Initialized && !slices.ContainsFunc(f.Spec.Containers, exists)
}

func (f Facts) containerID(id string) string { return f.RuntimeName + "://" + id }

func (f Facts) terminated(run runtime.Run) *v1.ContainerStateTerminated {
	return &v1.ContainerStateTerminated{
		ContainerID: f.containerID(run.ID),
		ExitCode:    run.Exit.Code,
		Reason:      run.Exit.Reason,
		Message:     cmp.Or(f.Messages[run.ID], run.Exit.Message),
		StartedAt:   metav1.NewTime(run.StartedAt),
		FinishedAt:  metav1.NewTime(run.Exit.Time),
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
	case f.Ended && !f.Observed.AnyRunning() && (neverRan || alive || f.Failed):
		return v1.PodFailed
	case neverRan:
		return v1.PodPending
	// Sidecars keep a pod running until they too have stopped, but their exit codes do not count.
	case alive || f.Observed.AnyRunning():
		return v1.PodRunning
	case failed:
		return v1.PodFailed
	}
	return v1.PodSucceeded
}
