package volumes

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/localpath"
)

// noProvisioner is that of a class whose volumes are made by hand.
const noProvisioner = "kubernetes.io/no-provisioner"

// WaitsForPod reports whether a class's claims are bound only when a pod has a node. A folder cannot be made without one.
func WaitsForPod(class *storagev1.StorageClass) bool {
	return class != nil && (*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer || class.Provisioner == localpath.Provisioner)
}

// CheckProvisioning says why no volume will be made for a claim.
func CheckProvisioning(class *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) error {
	switch {
	case class.Provisioner == noProvisioner:
		return fmt.Errorf("StorageClass %s makes none", class.Name)
	case class.Provisioner != localpath.Provisioner:
		return nil
	case claim.Spec.Selector != nil:
		return errors.New("none is made for a claim with a selector")
	case claim.Spec.DataSourceRef != nil:
		return errors.New("local-path cannot fill one from a dataSource; use berth-agent volumes export and import")
	case *claim.Spec.VolumeMode == v1.PersistentVolumeBlock:
		return errors.New("local-path makes none of the volumeMode Block")
	case ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != "":
		return errors.New("local-path makes none with a volumeAttributesClassName")
	case len(class.Parameters)+len(class.MountOptions) > 0:
		return fmt.Errorf("local-path takes no parameters or mountOptions; remove them from StorageClass %s", class.Name)
	}
	return nil
}

// Allows reports whether a node is within a class's allowedTopologies.
func Allows(class *storagev1.StorageClass, node *v1.Node) bool {
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term v1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(required v1.TopologySelectorLabelRequirement) bool {
			value, labelled := node.Labels[required.Key]
			return !labelled || !slices.Contains(required.Values, value)
		})
	})
}

// newLocalPath names the volume after its claim, so that a repeated create makes no second one.
func newLocalPath(class *storagev1.StorageClass, claim *v1.PersistentVolumeClaim, node string) *v1.PersistentVolume {
	volume := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        localpath.NamePrefix + string(claim.UID),
			Annotations: map[string]string{provisionedByAnnotation: localpath.Provisioner},
		},
		Spec: v1.PersistentVolumeSpec{
			Capacity:                      v1.ResourceList{v1.ResourceStorage: claim.Spec.Resources.Requests.Storage().DeepCopy()},
			AccessModes:                   claim.Spec.AccessModes,
			ClaimRef:                      referenceTo(claim),
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			StorageClassName:              class.Name,
		},
	}
	localpath.Place(volume, node)
	return volume
}
