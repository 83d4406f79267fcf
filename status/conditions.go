package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
)

func (f Facts) conditions(status v1.PodStatus) []v1.PodCondition {
	containersReady := f.containersReady(status)
	ready := containersReady
	ready.Type = v1.PodReady
	for _, gate := range f.Spec.ReadinessGates {
		open := slices.ContainsFunc(f.Gates, func(c v1.PodCondition) bool { return c.Type == gate.ConditionType && c.Status == v1.ConditionTrue })
		if !open && ready.Status == v1.ConditionTrue {
			ready = condition(v1.PodReady, false, "ReadinessGatesNotReady", fmt.Sprintf("the condition %s is not True", gate.ConditionType))
		}
	}
	initialized := condition(v1.PodInitialized, true, "", "")
	if f.initializing() {
		initialized = condition(v1.PodInitialized, false, "ContainersNotInitialized", f.incomplete(status.InitContainerStatuses))
	}
	return slices.Concat(f.Gates, f.Resize, []v1.PodCondition{
		condition(v1.PodReadyToStartContainers, f.SandboxReady, "", ""), initialized, ready, containersReady, condition(v1.PodScheduled, true, "", ""),
	})
}

// incomplete is the kubelet's message, which clients match on.
func (f Facts) incomplete(initContainers []v1.ContainerStatus) string {
	var names []string
	for i, c := range initContainers {
		if passed := c.Ready || podspec.IsSidecar(&f.Spec.InitContainers[i]) && *c.Started; !passed {
			names = append(names, c.Name)
		}
	}
	return fmt.Sprintf("containers with incomplete status: %s", names)
}

// containersReady begins its message as the kubelet does. It counts the regular containers and the sidecars.
func (f Facts) containersReady(status v1.PodStatus) v1.PodCondition {
	var unready, causes []string
	for i, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		switch why, explained := f.Unready[c.Name]; {
		case i < len(f.Spec.InitContainers) && !podspec.IsSidecar(&f.Spec.InitContainers[i]):
		case explained:
			unready = append(unready, c.Name)
			causes = append(causes, fmt.Sprintf("; %s: %s", c.Name, why))
		case !c.Ready:
			unready = append(unready, c.Name)
		}
	}
	switch {
	case status.Phase == v1.PodSucceeded:
		return condition(v1.ContainersReady, false, "PodCompleted", "")
	case status.Phase == v1.PodFailed:
		return condition(v1.ContainersReady, false, "PodFailed", "")
	case len(unready) > 0:
		return condition(v1.ContainersReady, false, "ContainersNotReady", fmt.Sprintf("containers with unready status: %s%s", unready, strings.Join(causes, "")))
	}
	return condition(v1.ContainersReady, true, "", "")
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
