package podspec

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// ClaimName returns the PersistentVolumeClaim behind one of a pod's volumes, if there is one.
func ClaimName(pod *v1.Pod, volume *v1.Volume) (name string, claimed bool) {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName, true
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name, true
	}
	return "", false
}

// ClaimNames lists a pod's claims, each once.
func ClaimNames(pod *v1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		if name, claimed := ClaimName(pod, &pod.Spec.Volumes[i]); claimed {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckEphemeralClaim refuses a claim that only happens to have the name of one of the pod's ephemeral volumes.
func CheckEphemeralClaim(pod *v1.Pod, claim *v1.PersistentVolumeClaim) error {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if name, _ := ClaimName(pod, volume); volume.Ephemeral != nil && name == claim.Name && !metav1.IsControlledBy(claim, pod) {
			return fmt.Errorf("claim %s was not made for this pod's ephemeral volume %s; delete it, or rename the volume", claim.Name, volume.Name)
		}
	}
	return nil
}

// VolumeReaches reports whether a node meets a volume's node affinity.
func VolumeReaches(volume *v1.PersistentVolume, node *v1.Node) bool {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return true
	}
	matches, err := nodeaffinity.NewLazyErrorNodeSelector(affinity.Required).Match(node)
	return matches && err == nil
}
