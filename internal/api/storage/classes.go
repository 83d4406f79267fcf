package storage

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/localpath"
)

// The finalizers that keep a claim while a pod has it, and a volume while it is bound.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	VolumeProtection = "kubernetes.io/pv-protection"
)

// NamesClass reports whether a claim has chosen its class, which may be "" for none.
func NamesClass(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.StorageClassName != nil || metav1.HasAnnotation(claim.ObjectMeta, v1.BetaStorageClassAnnotation)
}

// ClassOfClaim prefers the older annotation to the field, as Kubernetes does.
func ClassOfClaim(claim *v1.PersistentVolumeClaim) string {
	return annotatedOr(claim, ptr.Deref(claim.Spec.StorageClassName, ""))
}

// ClassOfVolume is as ClassOfClaim.
func ClassOfVolume(volume *v1.PersistentVolume) string {
	return annotatedOr(volume, volume.Spec.StorageClassName)
}

func annotatedOr(object metav1.Object, named string) string {
	if annotated, set := object.GetAnnotations()[v1.BetaStorageClassAnnotation]; set {
		return annotated
	}
	return named
}

// DefaultClass is the newest of those that are marked as the default, or nil.
func DefaultClass(classes []*storagev1.StorageClass) *storagev1.StorageClass {
	defaults := slices.DeleteFunc(slices.Clone(classes), func(class *storagev1.StorageClass) bool { return !IsDefault(class) })
	if len(defaults) == 0 {
		return nil
	}
	return slices.MinFunc(defaults, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// LocalPathClass is the one that a cluster starts with.
func LocalPathClass(asDefault bool) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: localpath.Class},
		Provisioner:          localpath.Provisioner,
		AllowVolumeExpansion: new(true),
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	if asDefault {
		class.Annotations = map[string]string{DefaultClassAnnotation: "true"}
	}
	return class
}
