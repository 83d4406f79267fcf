package access

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/podspec"
)

// Reference names a ConfigMap or Secret in a pod's namespace.
type Reference struct{ Resource, Name string }

// References returns what an agent reads to run a pod.
func References(spec *v1.PodSpec) []Reference {
	var found []Reference
	configMap := func(name string) { found = append(found, Reference{"configmaps", name}) }
	secret := func(name string) { found = append(found, Reference{"secrets", name}) }
	for _, pull := range spec.ImagePullSecrets {
		secret(pull.Name)
	}
	for container := range podspec.Containers(spec) {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				configMap(source.ConfigMapRef.Name)
			}
			if source.SecretRef != nil {
				secret(source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				configMap(from.ConfigMapKeyRef.Name)
			}
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				secret(from.SecretKeyRef.Name)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil {
			configMap(volume.ConfigMap.Name)
		}
		if volume.Secret != nil {
			secret(volume.Secret.SecretName)
		}
		for _, source := range projections(volume) {
			if source.ConfigMap != nil {
				configMap(source.ConfigMap.Name)
			}
			if source.Secret != nil {
				secret(source.Secret.Name)
			}
		}
	}
	return found
}

func projections(volume v1.Volume) []v1.VolumeProjection {
	if volume.Projected == nil {
		return nil
	}
	return volume.Projected.Sources
}
