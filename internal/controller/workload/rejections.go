package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"berth/internal/api/podspec"
)

const (
	// ReasonUnsupported is that of an owner whose pods ask for what their node cannot give.
	ReasonUnsupported = podspec.ReasonUnsupported
	// ReasonRejected is that of an owner whose pods their node refuses for another cause, such as its capacity.
	ReasonRejected = "PodsRejected"
	// UnsupportedRetry is the wait after a node has found a pod unsupported. Only a change to the node can alter that.
	UnsupportedRetry = 5 * time.Minute
	// maxQuotedRefusals keeps the message of a huge template short.
	maxQuotedRefusals = 3
)

// Unsupported is zero unless every node would refuse the pods of a template.
func Unsupported(template *v1.PodTemplateSpec) Hold {
	refusals := podspec.ReviewAssigned(&v1.Pod{Spec: defaulted(template)}).Refusals
	if len(refusals) == 0 {
		return Hold{}
	}
	if more := len(refusals) - maxQuotedRefusals; more > 0 {
		refusals = append(refusals[:maxQuotedRefusals], fmt.Sprint("and ", more, " more"))
	}
	return Hold{ReasonUnsupported, "no pod is made, as no node can run the template: " + strings.Join(refusals, "; ")}
}

func defaulted(template *v1.PodTemplateSpec) v1.PodSpec {
	spec := template.Spec.DeepCopy()
	podspec.SetSpecDefaults(spec)
	return *spec
}

// Rejected reports whether a pod has failed before any container of it was made.
func Rejected(pod *v1.Pod) bool {
	if pod.Status.Phase != v1.PodFailed || pod.DeletionTimestamp != nil {
		return false
	}
	return podspec.IsRefusal(pod.Status.Reason) || len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) == 0
}

// RejectionOf is the hold that a rejected pod stands for. It names no pod, so that it stays the same from one try to the next.
func RejectionOf(pod *v1.Pod) Hold {
	if podspec.IsRefusal(pod.Status.Reason) {
		return Hold{ReasonUnsupported, fmt.Sprintf("node %s cannot run the template: %s", pod.Spec.NodeName, pod.Status.Message)}
	}
	return Hold{ReasonRejected, fmt.Sprintf("node %s refuses the pods: %s", pod.Spec.NodeName, strings.TrimSpace(pod.Status.Reason+" "+pod.Status.Message))}
}

// StillUnsupported reports whether a node has found a pod unsupported, and the template asks for the same.
func StillUnsupported(pod *v1.Pod, template *v1.PodTemplateSpec) bool {
	if !podspec.IsRefusal(pod.Status.Reason) {
		return false
	}
	// Admission and the scheduler fill in other fields.
	asked := func(spec *v1.PodSpec) v1.PodSpec {
		spec = podspec.WithoutToken(spec)
		return v1.PodSpec{SecurityContext: spec.SecurityContext, InitContainers: spec.InitContainers, Containers: spec.Containers, Volumes: spec.Volumes}
	}
	wanted := defaulted(template)
	if pod.Annotations[podspec.LimitRangerAnnotation] != "" {
		for container := range podspec.Containers(&wanted) {
			if given := podspec.Container(&pod.Spec, container.Name); given != nil {
				container.Resources.Requests = podspec.Filled(container.Resources.Requests, given.Resources.Requests)
				container.Resources.Limits = podspec.Filled(container.Resources.Limits, given.Resources.Limits)
			}
		}
	}
	return equality.Semantic.DeepEqual(asked(&pod.Spec), asked(&wanted))
}

// Untaken reports whether a pod waits for a node to take it on or refuse it.
func Untaken(pod *v1.Pod) bool {
	return Active(pod) && pod.Status.Phase == v1.PodPending && pod.Status.StartTime == nil
}

// WhileRetrying keeps the report of a rejection while the next try is under way, and is zero otherwise.
func (f ReplicaFailure) WhileRetrying(creating bool, pods []*v1.Pod) Hold {
	if f.Reason != ReasonRejected && f.Reason != ReasonUnsupported {
		return Hold{}
	}
	// A pod that the scheduler cannot place has a cause of its own.
	onItsWay := func(pod *v1.Pod) bool {
		return Untaken(pod) && Condition(pod, v1.PodScheduled).Status != v1.ConditionFalse
	}
	if creating || slices.ContainsFunc(pods, onItsWay) {
		return f.Hold
	}
	return Hold{}
}
