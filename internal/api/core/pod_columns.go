package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

func podColumns() []columns.Column[*v1.Pod] {
	return []columns.Column[*v1.Pod]{
		columns.Name[*v1.Pod](),
		columns.Text("Ready", "How many of the containers and sidecars are ready.", readyContainers),
		columns.Text("Status", "What the pod is doing, or why it is not running.", podSummary),
		columns.Timed("Restarts", "How often containers have restarted, and when last.", podRestarts),
		columns.Age[*v1.Pod](),
		columns.Text("IP", "The pod's address.", func(pod *v1.Pod) string { return cmp.Or(pod.Status.PodIP, columns.None) }).Wide(),
		columns.Text("Node", "The node that the pod is bound to.", func(pod *v1.Pod) string { return cmp.Or(pod.Spec.NodeName, columns.None) }).Wide(),
		columns.Text("Nominated Node", "The node that is freeing capacity for the pod.", func(pod *v1.Pod) string {
			return cmp.Or(pod.Status.NominatedNodeName, columns.None)
		}).Wide(),
		columns.Text("Readiness Gates", "How many of the readiness gates are open.", openReadinessGates).Wide(),
	}
}

func podRowConditions(pod *v1.Pod) []metav1.TableRowCondition {
	if !finished(pod) {
		return nil
	}
	return []metav1.TableRowCondition{{Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: string(pod.Status.Phase), Message: "The pod has ended."}}
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

func isSidecar(pod *v1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c v1.Container) bool { return c.Name == name && podspec.IsSidecar(&c) })
}

// initProgress splits the init containers' statuses into those that the pod has got past, and the one that holds it up.
func initProgress(pod *v1.Pod) (passed []v1.ContainerStatus, blocking *v1.ContainerStatus) {
	statuses := pod.Status.InitContainerStatuses
	for i, status := range statuses {
		succeeded := status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
		if started := isSidecar(pod, status.Name) && ptr.Deref(status.Started, false); !succeeded && !started {
			return statuses[:i], &statuses[i]
		}
	}
	return statuses, nil
}

// initializing is false for a pod whose sidecar fails after the regular containers have begun.
func initializing(pod *v1.Pod) bool {
	_, blocking := initProgress(pod)
	return blocking != nil && podCondition(pod, v1.PodInitialized).Status != v1.ConditionTrue
}

func serving(status v1.ContainerStatus) bool { return status.Ready && status.State.Running != nil }

func readyContainers(pod *v1.Pod) string {
	ready := 0
	total := len(pod.Spec.Containers)
	for _, container := range pod.Spec.InitContainers {
		if podspec.IsSidecar(&container) {
			total++
		}
	}
	passed, _ := initProgress(pod)
	for _, status := range passed {
		if status.Ready && status.State.Terminated == nil {
			ready++
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		if serving(status) && !initializing(pod) {
			ready++
		}
	}
	return fmt.Sprintf("%d/%d", ready, total)
}

func podRestarts(pod *v1.Pod, now time.Time) string {
	counted, blocking := initProgress(pod)
	counted = slices.Clone(counted)
	if blocking != nil {
		counted = append(counted, *blocking)
	}
	if !initializing(pod) {
		counted = slices.DeleteFunc(counted, func(status v1.ContainerStatus) bool { return !isSidecar(pod, status.Name) })
		counted = append(counted, pod.Status.ContainerStatuses...)
	}
	var restarts int
	var latest time.Time
	for _, status := range counted {
		restarts += int(status.RestartCount)
		if last := status.LastTerminationState.Terminated; last != nil && last.FinishedAt.After(latest) {
			latest = last.FinishedAt.Time
		}
	}
	if restarts == 0 || latest.IsZero() {
		return fmt.Sprint(restarts)
	}
	return fmt.Sprintf("%d (%s ago)", restarts, columns.Since(latest, now))
}

func podSummary(pod *v1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil && pod.Status.Reason == "NodeLost":
		return "Unknown"
	case pod.DeletionTimestamp != nil && !finished(pod):
		return "Terminating"
	}
	summary := cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	if podCondition(pod, v1.PodScheduled).Reason == v1.PodReasonSchedulingGated {
		summary = v1.PodReasonSchedulingGated
	}
	if passed, blocking := initProgress(pod); blocking != nil {
		why := whyNotRunning(blocking.State)
		if why == "" || why == "PodInitializing" {
			why = fmt.Sprintf("%d/%d", len(passed), len(pod.Spec.InitContainers))
		}
		summary = "Init:" + why
	}
	if initializing(pod) {
		return summary
	}
	return containersSummary(pod, summary)
}

// containersSummary lets the first container that is not running speak for the pod, unless it completed and another still serves.
func containersSummary(pod *v1.Pod, summary string) string {
	for _, status := range slices.Backward(pod.Status.ContainerStatuses) {
		summary = cmp.Or(whyNotRunning(status.State), summary)
	}
	switch {
	case summary != "Completed" || !slices.ContainsFunc(pod.Status.ContainerStatuses, serving):
		return summary
	case podCondition(pod, v1.PodReady).Status == v1.ConditionTrue:
		return "Running"
	}
	return "NotReady"
}

func whyNotRunning(state v1.ContainerState) string {
	switch ended := state.Terminated; {
	case state.Waiting != nil:
		return state.Waiting.Reason
	case ended == nil:
		return ""
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	default:
		return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
	}
}

func openReadinessGates(pod *v1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return columns.None
	}
	open := 0
	for _, gate := range pod.Spec.ReadinessGates {
		if podCondition(pod, gate.ConditionType).Status == v1.ConditionTrue {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
}
