package core

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

func defaultPodStatus(status *v1.PodStatus) {
	// A client that knows only podIP changes only that, so it wins.
	if status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP) {
		status.PodIPs = []v1.PodIP{{IP: status.PodIP}}
	}
	if len(status.PodIPs) > 0 {
		status.PodIP = status.PodIPs[0].IP
	}
}

func preparePodStatus(pod, old *v1.Pod) {
	pod.Spec = old.Spec
	pod.OwnerReferences = old.OwnerReferences
	pod.DeletionTimestamp = old.DeletionTimestamp
	pod.DeletionGracePeriodSeconds = old.DeletionGracePeriodSeconds
	apifield.Fill(&pod.Status.QOSClass, old.Status.QOSClass)
	apifield.Fill(&pod.Status.ObservedGeneration, old.Status.ObservedGeneration)
	for i := range pod.Status.Conditions {
		condition := &pod.Status.Conditions[i]
		apifield.Fill(&condition.ObservedGeneration, podCondition(old, condition.Type).ObservedGeneration)
	}
}

// podCondition returns an empty condition if the pod has none of the type.
func podCondition(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return v1.PodCondition{}
}

func validatePodStatus(c *apifield.Checker, pod, old *v1.Pod) {
	status := &pod.Status
	at := field.NewPath("status")
	c.Add(podspec.ValidateAnnotationUpdate(pod, old)...)
	apifield.Immutable(c, at.Child("qosClass"), status.QOSClass, old.Status.QOSClass)
	apifield.NonNegative(c, at.Child("observedGeneration"), status.ObservedGeneration)
	c.Optional(at.Child("nominatedNodeName"), status.NominatedNodeName, validation.IsDNS1123Subdomain)
	for i, condition := range status.Conditions {
		at := at.Child("conditions").Index(i)
		c.Named(at.Child("type"), string(condition.Type), content.IsLabelKey)
		apifield.NonNegative(c, at.Child("observedGeneration"), condition.ObservedGeneration)
	}
	c.OnePerFamily(at.Child("podIPs"), apifield.Strings(status.PodIPs, func(ip v1.PodIP) string { return ip.IP }), c.IP)
	c.OnePerFamily(at.Child("hostIPs"), apifield.Strings(status.HostIPs, func(ip v1.HostIP) string { return ip.IP }), c.IP)
	if len(status.HostIPs) > 0 {
		apifield.InvalidIf(c, status.HostIPs[0].IP != status.HostIP, at.Child("hostIPs").Index(0).Child("ip"), status.HostIPs[0].IP, "must equal hostIP")
	}
	validateContainerStateTransition(c, at.Child("containerStatuses"), &old.Spec, status.ContainerStatuses, old.Status.ContainerStatuses)
	validateContainerStateTransition(c, at.Child("initContainerStatuses"), &old.Spec, status.InitContainerStatuses, old.Status.InitContainerStatuses)
	validateContainerStateTransition(c, at.Child("ephemeralContainerStatuses"), &old.Spec, status.EphemeralContainerStatuses, old.Status.EphemeralContainerStatuses)
}

// validateContainerStateTransition refuses a status in which a container runs again against the restart policy.
func validateContainerStateTransition(c *apifield.Checker, at *field.Path, spec *v1.PodSpec, statuses, old []v1.ContainerStatus) {
	for i, status := range statuses {
		before := slices.IndexFunc(old, func(before v1.ContainerStatus) bool { return before.Name == status.Name })
		if before < 0 || old[before].State.Terminated == nil || status.State.Terminated != nil {
			continue
		}
		container := cmp.Or(podspec.Container(spec, status.Name), &v1.Container{})
		code := old[before].State.Terminated.ExitCode
		c.ForbidIf(!podspec.Restarts(spec, container, code, code != 0), at.Index(i).Child("state"), "must stay terminated, as its restartPolicy says")
	}
}
