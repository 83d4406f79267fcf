// Package volumes binds claims to volumes, makes local-path volumes, and keeps both from going while they are in use.
package volumes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"berth/internal/api/storage"
	"berth/internal/controller/workload"
)

// Kubernetes' own marks, which tools and other provisioners read.
const (
	bindCompletedAnnotation     = "pv.kubernetes.io/bind-completed"
	boundByControllerAnnotation = "pv.kubernetes.io/bound-by-controller"
	provisionedByAnnotation     = "pv.kubernetes.io/provisioned-by"
	provisionerAnnotation       = "volume.kubernetes.io/storage-provisioner"
)

// compare leaves both as they are. Cmp alone may change the form of a quantity that others are reading.
func compare(a, b *resource.Quantity) int {
	copied := a.DeepCopy()
	return copied.Cmp(b.DeepCopy())
}

// checkFit says why a volume cannot serve a claim. A selector is left out, as it does not apply to a volume that is chosen by name.
func checkFit(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) error {
	lacksMode := func(mode v1.PersistentVolumeAccessMode) bool { return !slices.Contains(volume.Spec.AccessModes, mode) }
	switch {
	case volume.DeletionTimestamp != nil:
		return errors.New("it is being deleted")
	case compare(volume.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()) < 0:
		return errors.New("it is smaller than the claim")
	case *volume.Spec.VolumeMode != *claim.Spec.VolumeMode:
		return errors.New("it has another volumeMode")
	case slices.ContainsFunc(claim.Spec.AccessModes, lacksMode):
		return errors.New("it lacks one of the claim's accessModes")
	case ptr.Deref(volume.Spec.VolumeAttributesClassName, "") != ptr.Deref(claim.Spec.VolumeAttributesClassName, ""):
		return errors.New("it has another volumeAttributesClassName")
	}
	return nil
}

func checkFitAndClass(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) error {
	if has, wanted := storage.ClassOfVolume(volume), storage.ClassOfClaim(claim); has != wanted {
		return fmt.Errorf("its storageClassName is %q, and the claim's %q", has, wanted)
	}
	return checkFit(volume, claim)
}

// Candidates picks the unclaimed volumes that can serve a claim. The best is first: the fewest access modes, and then the smallest.
func Candidates(volumes []*v1.PersistentVolume, claim *v1.PersistentVolumeClaim) (candidates []*v1.PersistentVolume) {
	selector := labels.Everything()
	if claim.Spec.Selector != nil {
		selector = workload.Selector(claim.Spec.Selector)
	}
	for _, volume := range volumes {
		if volume.Spec.ClaimRef == nil && selector.Matches(labels.Set(volume.Labels)) && checkFitAndClass(volume, claim) == nil {
			candidates = append(candidates, volume)
		}
	}
	slices.SortFunc(candidates, func(a, b *v1.PersistentVolume) int {
		return cmp.Or(len(a.Spec.AccessModes)-len(b.Spec.AccessModes), compare(a.Spec.Capacity.Storage(), b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
	})
	return candidates
}

func refersTo(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	ref := volume.Spec.ClaimRef
	return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name && (ref.UID == "" || ref.UID == claim.UID)
}

// ReservedFor reports whether a volume's claimRef names a claim that it can serve. That goes before any choice.
func ReservedFor(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	return refersTo(volume, claim) && checkFit(volume, claim) == nil
}

// Reserve returns a copy of a volume that no other claim can take. It is the first write of a binding.
func Reserve(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	reserved := volume.DeepCopy()
	if volume.Spec.ClaimRef == nil {
		metav1.SetMetaDataAnnotation(&reserved.ObjectMeta, boundByControllerAnnotation, "yes")
	}
	reserved.Spec.ClaimRef = referenceTo(claim)
	return reserved
}

func referenceTo(claim *v1.PersistentVolumeClaim) *v1.ObjectReference {
	return &v1.ObjectReference{
		APIVersion:      "v1",
		Kind:            "PersistentVolumeClaim",
		Namespace:       claim.Namespace,
		Name:            claim.Name,
		UID:             claim.UID,
		ResourceVersion: claim.ResourceVersion,
	}
}
