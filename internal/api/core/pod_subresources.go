package core

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
)

// PodEphemeralContainers are the rules of that subresource.
func PodEphemeralContainers() catalog.Status {
	return podSpecWrite(func(kept, written *v1.PodSpec) { kept.EphemeralContainers = written.EphemeralContainers }, podspec.ValidateEphemeralUpdate)
}

// PodResize are the rules of that subresource.
func PodResize() catalog.Status {
	return podSpecWrite(func(kept, written *v1.PodSpec) {
		kept.InitContainers = withResourcesOf(kept.InitContainers, written.InitContainers)
		kept.Containers = withResourcesOf(kept.Containers, written.Containers)
	}, podspec.ValidateResize)
}

// withResourcesOf leaves it to validation to refuse another number or order of containers.
func withResourcesOf(kept, written []v1.Container) []v1.Container {
	if len(kept) != len(written) {
		return written
	}
	for i := range kept {
		kept[i].Name, kept[i].Resources, kept[i].ResizePolicy = written[i].Name, written[i].Resources, written[i].ResizePolicy
	}
	return kept
}

// podSpecWrite keeps of a written pod only what take moves into the stored spec.
func podSpecWrite(take func(kept, written *v1.PodSpec), validate func(pod, old *v1.Pod) field.ErrorList) catalog.Status {
	return catalog.Status{
		Prepare: func(object, old catalog.Object) {
			pod, kept := object.(*v1.Pod), old.(*v1.Pod).DeepCopy()
			take(&kept.Spec, &pod.Spec)
			kept.ResourceVersion, kept.UID, kept.ManagedFields = pod.ResourceVersion, pod.UID, pod.ManagedFields
			*pod = *kept
			catalog.NextGeneration(pod, old, apifield.Equal(pod.Spec, old.(*v1.Pod).Spec))
		},
		Validate: func(object, old catalog.Object) field.ErrorList { return validate(object.(*v1.Pod), old.(*v1.Pod)) },
	}
}
