package persistent

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/volume/localstore"
	"berth/internal/api/localpath"
)

// ClaimFor returns the claim that takes incoming data. An administrator applies it: a node that could
// draw claims to itself would get their pods, and with them their Secrets.
func ClaimFor(entry localstore.Entry, node string) *v1.PersistentVolumeClaim {
	size := entry.Size
	if size == 0 {
		// An archive from elsewhere gets twice what it holds, in whole Gi.
		usage, _ := entry.Measure()
		size = (2*usage.Bytes>>30 + 1) << 30
	}
	claim := &v1.PersistentVolumeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   entry.Namespace,
			Name:        entry.Claim,
			Labels:      entry.Labels,
			Annotations: map[string]string{localpath.SelectedNodeAnnotation: node},
		},
		Spec: v1.PersistentVolumeClaimSpec{
			AccessModes:      entry.AccessModes,
			StorageClassName: new(localpath.Class),
			Resources:        v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}},
		},
	}
	if len(entry.AccessModes) == 0 {
		claim.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	}
	if entry.StorageClass != "" {
		claim.Spec.StorageClassName = &entry.StorageClass
	}
	return claim
}
