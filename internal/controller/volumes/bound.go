package volumes

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/localpath"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// followVolume is for a claim that names its volume.
func (c *claims) followVolume(claim *v1.PersistentVolumeClaim) step {
	name := claim.Spec.VolumeName
	volume := c.state.PersistentVolumes.Get(cache.Key{Name: name})
	pending := claim.Status.Phase == v1.ClaimPending
	switch {
	case volume == nil && pending:
		return waitFor("FailedBinding", "volume "+name+" does not exist")
	case volume == nil:
		// The table of volumes may lag behind that of claims.
		absent := reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}}
		return lose(claim, "volume "+name+" has been deleted", absent)
	case volume.Spec.ClaimRef != nil && !refersTo(volume, claim):
		message := fmt.Sprintf("volume %s belongs to another claim, %s; if that is gone, remove the volume's claimRef", name, claimKey(volume.Spec.ClaimRef))
		if pending {
			return stuck("FailedBinding", message)
		}
		return lose(claim, message)
	case pending && volume.Spec.ClaimRef == nil:
		if err := checkFitAndClass(volume, claim); err != nil {
			return stuck("VolumeMismatch", fmt.Sprintf("volume %s cannot serve the claim, as %v", name, err))
		}
	}
	if next := bind(volume, claim); len(next.plan.Stages) > 0 {
		return next
	}
	if next, differs := passOnTrashAnnotation(volume, claim); differs {
		return next
	}
	return expand(volume, claim)
}

func lose(claim *v1.PersistentVolumeClaim, message string, first ...reconcile.Write) step {
	if claim.Status.Phase == v1.ClaimLost {
		return stuck("ClaimLost", message)
	}
	lost := claim.DeepCopy()
	lost.Status = v1.PersistentVolumeClaimStatus{Phase: v1.ClaimLost}
	return write(append(first, reconcile.Write{Verb: reconcile.UpdateStatus, Object: lost})...)
}

// passOnTrashAnnotation is needed as the node acts when the claim is gone.
func passOnTrashAnnotation(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) (next step, differs bool) {
	wanted := claim.Annotations[localpath.TrashAnnotation]
	if _, isLocalPath := localpath.NodeOf(volume); !isLocalPath || volume.Annotations[localpath.TrashAnnotation] == wanted {
		return step{}, false
	}
	volume = volume.DeepCopy()
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, localpath.TrashAnnotation, wanted)
	if wanted == "" {
		delete(volume.Annotations, localpath.TrashAnnotation)
	}
	return write(reconcile.Write{Verb: reconcile.Update, Object: volume}), true
}

// expand raises the volume's capacity, which the claim's status and the node's quota then follow.
func expand(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) step {
	wanted := claim.Spec.Resources.Requests.Storage().DeepCopy()
	if compare(&wanted, volume.Spec.Capacity.Storage()) <= 0 {
		return step{}
	}
	if _, isLocalPath := localpath.NodeOf(volume); !isLocalPath {
		return waitFor("ExternalExpanding", "Berth grows only local-path volumes; grow the storage of volume "+volume.Name+", and then raise its capacity")
	}
	grown := volume.DeepCopy()
	grown.Spec.Capacity[v1.ResourceStorage] = wanted
	return write(reconcile.Write{Verb: reconcile.Update, Object: grown, Event: &reconcile.Event{
		About:         claim,
		Reason:        "VolumeResizeSuccessful",
		Message:       "the volume now has " + wanted.String(),
		FailureReason: "VolumeResizeFailed",
	}})
}

// release lets a deleted claim go once no pod has it. A pod that the table does not show yet is safe too: its node keeps a volume that is in use.
func (c *claims) release(claim *v1.PersistentVolumeClaim) step {
	if !slices.Contains(claim.Finalizers, storage.ClaimProtection) {
		return step{}
	}
	for _, pod := range c.state.PodsUsing(cache.KeyOf(claim)) {
		// A pod that is deleted in the foreground waits for its own claims.
		onlyAwaitsClaim := metav1.IsControlledBy(claim, pod) && ptr.Deref(pod.DeletionGracePeriodSeconds, -1) == 0
		if pod.Spec.NodeName != "" && !onlyAwaitsClaim {
			return waitFor("InUse", "the claim goes when pod "+pod.Name+" has been deleted")
		}
	}
	if volume := c.state.PersistentVolumes.Get(cache.Key{Name: claim.Spec.VolumeName}); volume != nil && refersTo(volume, claim) {
		if next, differs := passOnTrashAnnotation(volume, claim); differs {
			return next
		}
	}
	return write(withoutFinalizer(claim, storage.ClaimProtection))
}

func withFinalizer(object cache.Object, finalizer string) reconcile.Write {
	object = object.DeepCopyObject().(cache.Object)
	object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	return reconcile.Write{Verb: reconcile.SetOwnership, Object: object}
}

func withoutFinalizer(object cache.Object, finalizer string) reconcile.Write {
	object = object.DeepCopyObject().(cache.Object)
	object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == finalizer }))
	return reconcile.Write{Verb: reconcile.SetOwnership, Object: object}
}
