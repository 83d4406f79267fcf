package volumes

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// findVolume is for a claim that names none.
func (c *claims) findVolume(claim *v1.PersistentVolumeClaim) step {
	for _, volume := range c.state.VolumesOf(cache.KeyOf(claim)) {
		if ReservedFor(volume, claim) {
			return bind(volume, claim)
		}
	}
	name := storage.ClassOfClaim(claim)
	class := c.state.StorageClasses.Get(cache.Key{Name: name})
	if WaitsForPod(class) {
		return c.findVolumeOnNode(claim, class)
	}
	if candidates := Candidates(c.state.UnclaimedVolumes(), claim); len(candidates) > 0 {
		reserve := reconcile.Write{Verb: reconcile.Update, Object: Reserve(candidates[0], claim)}
		if class == nil && name != "" {
			// The table of classes may lag, and the class may wait for a pod.
			return write(reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}}}, reserve)
		}
		return write(reserve)
	}
	if class != nil {
		return c.provision(claim, class, nil)
	}
	switch released := c.releasedOf(name); {
	case released != nil && name != "":
		return stuck("ProvisioningFailed", fmt.Sprintf("no volume fits, and volume %s is Released, as it has the data of claim %s; to use that, delete the PersistentVolume and create it again",
			released.Name, claimKey(released.Spec.ClaimRef)))
	case name != "":
		return stuck("ProvisioningFailed", fmt.Sprintf("no volume fits, and StorageClass %s does not exist; create it, or create the claim again without a storageClassName", name))
	}
	if fallback := storage.DefaultClass(c.state.StorageClasses.All()); fallback != nil && !storage.NamesClass(claim) {
		classed := claim.DeepCopy()
		classed.Spec.StorageClassName = &fallback.Name
		return write(reconcile.Write{Verb: reconcile.Update, Object: classed})
	}
	return waitFor("FailedBinding", "no volume fits, and the claim has no StorageClass that could make one")
}

// releasedOf returns a volume of a class whose claim has gone, or nil.
func (c *claims) releasedOf(class string) *v1.PersistentVolume {
	for _, volume := range c.state.PersistentVolumes.All() {
		if volume.Status.Phase == v1.VolumeReleased && volume.Spec.ClaimRef != nil && storage.ClassOfVolume(volume) == class {
			return volume
		}
	}
	return nil
}

// findVolumeOnNode leaves the choice to the scheduler, but for a pod that names its own node.
func (c *claims) findVolumeOnNode(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass) step {
	name, selected := claim.Annotations[localpath.SelectedNodeAnnotation]
	if !selected {
		pods := c.state.PodsUsing(cache.KeyOf(claim))
		i := slices.IndexFunc(pods, func(pod *v1.Pod) bool {
			return pod.Spec.NodeName != "" && workload.Active(pod) && podspec.CheckEphemeralClaim(pod, claim) == nil
		})
		if i < 0 {
			return waitFor("WaitForFirstConsumer", "waiting for a pod that uses the claim to get a node")
		}
		name = pods[i].Spec.NodeName
	}
	node := c.state.Nodes.Get(cache.Key{Name: name})
	if node == nil {
		return stuck("ProvisioningFailed", fmt.Sprintf("the claim is for node %q, which does not exist", name))
	}
	if !selected {
		for _, volume := range Candidates(c.state.UnclaimedVolumes(), claim) {
			if podspec.VolumeReaches(volume, node) {
				return write(reconcile.Write{Verb: reconcile.Update, Object: Reserve(volume, claim)})
			}
		}
	}
	return c.provision(claim, class, node)
}

// provision has a node unless the class binds at once.
func (c *claims) provision(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node) step {
	if err := CheckProvisioning(class, claim); err != nil {
		return stuck("ProvisioningFailed", "no volume fits, and "+err.Error())
	}
	if node != nil && !Allows(class, node) {
		return stuck("ProvisioningFailed", fmt.Sprintf("node %s is not within the allowedTopologies of StorageClass %s", node.Name, class.Name))
	}
	marked := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, provisionerAnnotation, class.Provisioner)
	if node != nil {
		marked.Annotations[localpath.SelectedNodeAnnotation] = node.Name
	}
	if !maps.Equal(marked.Annotations, claim.Annotations) {
		return write(reconcile.Write{Verb: reconcile.Update, Object: marked})
	}
	if class.Provisioner != localpath.Provisioner {
		return waitFor("ExternalProvisioning", fmt.Sprintf("waiting for %s to make a volume. It is no part of Berth, whose own class is %s", class.Provisioner, localpath.Class))
	}
	volume := newLocalPath(class, claim, node.Name)
	if c.state.PersistentVolumes.Get(cache.KeyOf(volume)) != nil {
		return stuck("ProvisioningFailed", "volume "+volume.Name+" exists, and cannot serve the claim; delete one of the two")
	}
	return write(reconcile.Write{Verb: reconcile.Create, Object: volume, Event: &reconcile.Event{
		About:         claim,
		Reason:        "ProvisioningSucceeded",
		Message:       fmt.Sprintf("made volume %s on node %s", volume.Name, node.Name),
		FailureReason: "ProvisioningFailed",
	}})
}

// bind makes the next write of a binding: the volume's, then the claim's, and then the claim's status.
func bind(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) step {
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID == "" {
		return write(reconcile.Write{Verb: reconcile.Update, Object: Reserve(volume, claim)})
	}
	bound := claim.DeepCopy()
	if !metav1.HasAnnotation(claim.ObjectMeta, bindCompletedAnnotation) || claim.Spec.VolumeName == "" {
		if claim.Spec.VolumeName == "" {
			metav1.SetMetaDataAnnotation(&bound.ObjectMeta, boundByControllerAnnotation, "yes")
		}
		metav1.SetMetaDataAnnotation(&bound.ObjectMeta, bindCompletedAnnotation, "yes")
		bound.Spec.VolumeName = volume.Name
		return write(reconcile.Write{Verb: reconcile.Update, Object: bound})
	}
	bound.Status.Phase = v1.ClaimBound
	bound.Status.AccessModes = volume.Spec.AccessModes
	bound.Status.Capacity = volume.Spec.Capacity
	if equality.Semantic.DeepEqual(bound.Status, claim.Status) {
		return step{}
	}
	return write(reconcile.Write{Verb: reconcile.UpdateStatus, Object: bound})
}
