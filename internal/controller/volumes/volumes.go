package volumes

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/localpath"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// volumes has a volume as its key.
type volumes struct{ state *cache.State }

// ForVolumes sets each volume's phase, applies its reclaim policy, and holds back its deletion while it is bound.
func ForVolumes(state *cache.State) reconcile.Controller { return volumes{state} }

func (v volumes) Watch(enqueue func(cache.Key)) {
	v.state.PersistentVolumes.Subscribe(func(old, now *v1.PersistentVolume) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	v.state.PersistentVolumeClaims.Subscribe(func(old, now *v1.PersistentVolumeClaim) {
		for _, volume := range v.state.VolumesOf(cache.KeyOf(cache.Either(old, now))) {
			enqueue(cache.KeyOf(volume))
		}
	})
	v.state.Nodes.Subscribe(func(_, now *v1.Node) {
		if now != nil {
			return
		}
		for _, volume := range v.state.PersistentVolumes.All() {
			if localpath.AwaitsDeletion(volume) {
				enqueue(cache.KeyOf(volume))
			}
		}
	})
}

func (v volumes) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	volume := v.state.PersistentVolumes.Get(key)
	if volume == nil {
		return reconcile.Plan{}
	}
	if volume.DeletionTimestamp == nil && !slices.Contains(volume.Finalizers, storage.VolumeProtection) {
		return reconcile.Do(withFinalizer(volume, storage.VolumeProtection))
	}
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.UID == "" {
		return settle(volume, v1.VolumeAvailable)
	}
	claim := v.state.PersistentVolumeClaims.Get(claimKey(ref))
	switch {
	case claim == nil || claim.UID != ref.UID:
		// The table of claims may lag behind that of volumes.
		gone := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
		return onlyAfter(reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: gone}, v.reclaim(volume))
	case claim.Spec.VolumeName == volume.Name:
		return settle(volume, v1.VolumeBound)
	case claim.Spec.VolumeName == "":
		// The claim's own controller goes on with the binding, which it never does with a volume that is being deleted.
		return letGo(volume)
	case metav1.HasAnnotation(volume.ObjectMeta, provisionedByAnnotation) && !metav1.HasAnnotation(volume.ObjectMeta, boundByControllerAnnotation) && isUnused(volume):
		return v.reclaim(volume)
	}
	return reconcile.Do(reconcile.Write{Verb: reconcile.Update, Object: unreserved(volume)})
}

// isUnused tells a volume that was made for a claim which has taken another from one that has held data.
func isUnused(volume *v1.PersistentVolume) bool {
	return localpath.FolderOf(volume) == localpath.FolderPending
}

func onlyAfter(confirm reconcile.Write, plan reconcile.Plan) reconcile.Plan {
	if len(plan.Stages) > 0 {
		plan.Stages = slices.Insert(plan.Stages, 0, []reconcile.Write{confirm})
	}
	return plan
}

// unreserved leaves a claimRef that an administrator has written, as it was then.
func unreserved(volume *v1.PersistentVolume) *v1.PersistentVolume {
	volume = volume.DeepCopy()
	volume.Spec.ClaimRef.UID = ""
	if metav1.HasAnnotation(volume.ObjectMeta, boundByControllerAnnotation) {
		volume.Spec.ClaimRef = nil
		delete(volume.Annotations, boundByControllerAnnotation)
	}
	return volume
}

func settle(volume *v1.PersistentVolume, phase v1.PersistentVolumePhase) reconcile.Plan {
	if volume.Status.Phase != phase {
		return setPhase(volume, phase, "")
	}
	if phase == v1.VolumeBound {
		return reconcile.Plan{}
	}
	return letGo(volume)
}

func setPhase(volume *v1.PersistentVolume, phase v1.PersistentVolumePhase, message string) reconcile.Plan {
	volume = volume.DeepCopy()
	volume.Status.Phase = phase
	volume.Status.Message = message
	write := reconcile.Write{Verb: reconcile.UpdateStatus, Object: volume}
	if phase == v1.VolumeFailed {
		write.Event = &reconcile.Event{About: volume, Warning: true, Reason: "VolumeFailedDelete", Message: message}
	}
	return reconcile.Do(write)
}

func letGo(volume *v1.PersistentVolume) reconcile.Plan {
	if volume.DeletionTimestamp == nil || !slices.Contains(volume.Finalizers, storage.VolumeProtection) {
		return reconcile.Plan{}
	}
	return reconcile.Do(withoutFinalizer(volume, storage.VolumeProtection))
}

// reclaim is for a volume whose claim is gone.
func (v volumes) reclaim(volume *v1.PersistentVolume) reconcile.Plan {
	node, isLocalPath := localpath.NodeOf(volume)
	policy := volume.Spec.PersistentVolumeReclaimPolicy
	switch deletes := policy == v1.PersistentVolumeReclaimDelete; {
	case deletes && isLocalPath:
		return v.deleteLocalPath(volume, node)
	case policy == v1.PersistentVolumeReclaimRetain, deletes && metav1.HasAnnotation(volume.ObjectMeta, provisionedByAnnotation):
		return settle(volume, v1.VolumeReleased)
	case volume.Status.Phase != v1.VolumeFailed:
		return setPhase(volume, v1.VolumeFailed, "Berth deletes only the data of local-path volumes, and recycles none. The data stays; remove it by hand, and delete the volume")
	}
	return letGo(volume)
}

// deleteLocalPath waits for the node, to which the phase Released is the order.
func (v volumes) deleteLocalPath(volume *v1.PersistentVolume, node string) reconcile.Plan {
	if volume.Status.Phase != v1.VolumeReleased {
		return setPhase(volume, v1.VolumeReleased, "waiting for node "+node+" to give up the volume's folder")
	}
	remove := letGo(volume)
	if volume.DeletionTimestamp == nil {
		remove = reconcile.Do(reconcile.Write{Verb: reconcile.Delete, Object: volume, Deletion: reconcile.Deletion{IfUnchanged: true}})
	}
	switch {
	case localpath.FolderOf(volume) != localpath.FolderCreated:
		return remove
	case v.state.Nodes.Get(cache.Key{Name: node}) == nil:
		// The data stays on that machine's disk.
		return onlyAfter(reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}}, remove)
	}
	return reconcile.Plan{}
}
