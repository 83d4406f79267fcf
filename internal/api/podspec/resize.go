package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// ValidateResize checks a write to a pod's resize subresource, which has changed only resources and resizePolicy.
func ValidateResize(pod, old *v1.Pod) field.ErrorList {
	at := field.NewPath("spec")
	if _, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]; mirror {
		return field.ErrorList{field.Forbidden(field.NewPath(""), "a static pod cannot be resized; edit its manifest")}
	}
	if old.Spec.Resources != nil {
		return field.ErrorList{field.Forbidden(field.NewPath(""), "a pod with resources of its own cannot be resized")}
	}
	c := &checker{}
	c.pod(pod)
	if class := QOSClass(&pod.Spec); class != old.Status.QOSClass {
		apifield.Invalid(c, at, class, "Pod QOS Class may not change as a result of resizing")
	}
	runsUnreported := func(status v1.ContainerStatus) bool { return status.State.Running != nil && status.Resources == nil }
	c.ForbidIf(slices.ContainsFunc(old.Status.ContainerStatuses, runsUnreported), at, "the pod's node cannot resize it; upgrade its agent")
	if len(pod.Spec.Containers) != len(old.Spec.Containers) || len(pod.Spec.InitContainers) != len(old.Spec.InitContainers) {
		c.Add(field.Forbidden(at, "containers may not be added or removed on resize"))
		return c.Errors
	}
	for i := range pod.Spec.InitContainers {
		now, before := &pod.Spec.InitContainers[i], &old.Spec.InitContainers[i]
		c.resized(at.Child("initContainers").Index(i), now, before)
		c.ForbidIf(!IsSidecar(before) && !apifield.Equal(now, before), at, "resources for non-sidecar init containers are immutable")
	}
	for i := range pod.Spec.Containers {
		c.resized(at.Child("containers").Index(i), &pod.Spec.Containers[i], &old.Spec.Containers[i])
	}
	return c.Errors
}

// resized has Kubernetes' words in its errors, as its conformance tests and autoscalers match on them.
func (c *checker) resized(at *field.Path, now, before *v1.Container) {
	c.ForbidIf(now.Name != before.Name, at.Child("name"), "containers may not be renamed or reordered on resize")
	removes := func(now, before v1.ResourceList) bool {
		for name := range before {
			if _, kept := now[name]; !kept {
				return true
			}
		}
		return false
	}
	c.ForbidIf(removes(now.Resources.Requests, before.Resources.Requests), at.Child("resources", "requests"), "resource requests cannot be removed")
	c.ForbidIf(removes(now.Resources.Limits, before.Resources.Limits), at.Child("resources", "limits"), "resource limits cannot be removed")
	c.ForbidIf(!apifield.Equal(withoutCompute(now.Resources), withoutCompute(before.Resources)), field.NewPath("spec"), "only cpu and memory resources are mutable")
}

func withoutCompute(resources v1.ResourceRequirements) v1.ResourceRequirements {
	rest := *resources.DeepCopy()
	for _, list := range []v1.ResourceList{rest.Requests, rest.Limits} {
		delete(list, v1.ResourceCPU)
		delete(list, v1.ResourceMemory)
	}
	return rest
}
