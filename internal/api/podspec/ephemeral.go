package podspec

import (
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// ValidateEphemeralUpdate checks a write to a pod's ephemeralcontainers subresource.
func ValidateEphemeralUpdate(pod, old *v1.Pod) field.ErrorList {
	c := &checker{}
	c.pod(pod)
	if _, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]; mirror {
		return field.ErrorList{field.Forbidden(field.NewPath(""), "a static pod takes no ephemeral containers; run berth-agent debug on its node")}
	}
	at := field.NewPath("spec", "ephemeralContainers")
	for i := range old.Spec.EphemeralContainers {
		before := &old.Spec.EphemeralContainers[i]
		c.ForbidIf(!apifield.Equal(Ephemeral(&pod.Spec, before.Name), before), at, "ephemeral container "+before.Name+" cannot be changed or removed; add another")
	}
	return c.Errors
}

func (c *checker) noEphemeralContainers(at *field.Path, spec *v1.PodSpec) {
	c.ForbidIf(len(spec.EphemeralContainers) > 0, at.Child("ephemeralContainers"), "cannot be set when a pod is created; use kubectl debug or berth-agent debug")
}

func (c *checker) ephemeralContainers(at *field.Path, spec *v1.PodSpec, volumes sets.Set[string]) {
	if len(spec.EphemeralContainers) == 0 {
		return
	}
	targets := sets.New[string]()
	for container := range Containers(spec) {
		targets.Insert(container.Name)
	}
	names := targets.Clone()
	for i := range spec.EphemeralContainers {
		at, ephemeral := at.Index(i), &spec.EphemeralContainers[i]
		container := AsContainer(ephemeral)
		c.Unique(at.Child("name"), container.Name, names)
		c.container(at, spec, container, volumes)
		if target := ephemeral.TargetContainerName; target != "" && !targets.Has(target) {
			c.Add(field.NotFound(at.Child("targetContainerName"), target))
		}
		const detail = "may not be set on an ephemeral container"
		for member, value := range reflect.ValueOf(*container).Fields() {
			forbidden := []string{"ports", "resources", "resizePolicy", "restartPolicy", "restartPolicyRules", "lifecycle", "startupProbe", "livenessProbe", "readinessProbe"}
			c.ForbidIf(slices.Contains(forbidden, jsonName(member)) && isSet(value), at.Child(jsonName(member)), detail)
		}
		for j, mount := range container.VolumeMounts {
			c.ForbidIf(mount.SubPath != "", at.Child("volumeMounts").Index(j).Child("subPath"), detail)
			c.ForbidIf(mount.SubPathExpr != "", at.Child("volumeMounts").Index(j).Child("subPathExpr"), detail)
		}
	}
}
