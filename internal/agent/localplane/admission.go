package localplane

import (
	"crypto/sha256"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/localpath"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// IsStandIn reports whether a stored pod only stands for a static one, so that Services and claims can see it.
func IsStandIn(pod *v1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, v1.MirrorPodAnnotationKey)
}

// admit does for a new object what a cluster's scheduler and admission do.
func (c *controlPlane) admit(object cache.Object) error {
	// Nothing here would ever remove another.
	object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name != batchv1.JobTrackingFinalizer }))
	switch object := object.(type) {
	case *v1.Pod:
		return c.admitPod(object)
	case *v1.PersistentVolumeClaim:
		c.admitClaim(object)
	case *v1.PersistentVolume:
		c.admitVolume(object)
	}
	return nil
}

func (c *controlPlane) admitPod(pod *v1.Pod) error {
	pod.Spec.NodeName = c.Node.Name
	pod.Spec.SchedulingGates = nil
	delete(pod.Annotations, v1.MirrorPodAnnotationKey)
	// As many may wait as may run. Without a limit, a mistyped number of replicas would take the machine's memory.
	unfinished := slices.DeleteFunc(c.store.State.Pods.All(), workload.Finished)
	if len(unfinished) >= 2*c.maxPods() {
		return fmt.Errorf("the node has %d pods, of which %d can run; lower the replicas, or raise --max-pods", len(unfinished), c.maxPods())
	}
	return nil
}

// admitClaim derives the UID from the name. The volume's folder is named after it, so a claim that returns finds its data.
func (c *controlPlane) admitClaim(claim *v1.PersistentVolumeClaim) {
	identity := cache.KeyOf(claim).String()
	if isEphemeral(claim) {
		identity = string(claim.UID)
	}
	claim.UID = types.UID(fmt.Sprintf("%s%.16x", localpath.LocalUIDPrefix, sha256.Sum256([]byte(identity))))
	if class := storage.DefaultClass(c.store.State.StorageClasses.All()); class != nil && !storage.NamesClass(claim) {
		claim.Spec.StorageClassName = new(class.Name)
	}
}

func isEphemeral(claim *v1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.Kind == "Pod"
}

// admitVolume keeps the data of a claim whose manifest is removed, whatever its class says.
func (c *controlPlane) admitVolume(volume *v1.PersistentVolume) {
	volume.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
	if claim := c.claimOf(volume); claim != nil && isEphemeral(claim) {
		volume.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
	}
}

// claimOf returns nil for a volume whose claim does not exist.
func (c *controlPlane) claimOf(volume *v1.PersistentVolume) *v1.PersistentVolumeClaim {
	ref := volume.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	return c.store.State.PersistentVolumeClaims.Get(cache.Key{Namespace: ref.Namespace, Name: ref.Name})
}
