package podspec

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// These mark what admission has added to a pod.
const (
	TokenVolumePrefix     = "kube-api-access-"
	LimitRangerAnnotation = "kubernetes.io/limit-ranger"
)

// WithoutToken returns a copy of a spec without the volume of its account's token.
func WithoutToken(spec *v1.PodSpec) *v1.PodSpec {
	spec = spec.DeepCopy()
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume v1.Volume) bool { return strings.HasPrefix(volume.Name, TokenVolumePrefix) })
	for container := range Containers(spec) {
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount v1.VolumeMount) bool { return strings.HasPrefix(mount.Name, TokenVolumePrefix) })
	}
	return spec
}
