package localplane

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/equality"

	"berth/internal/controller/autoscalers"
	"berth/internal/controller/cache"
)

// carryReplicas keeps an edit of a manifest without replicas from undoing an autoscaler's work. It needs the lock.
func (c *controlPlane) carryReplicas(object, stored cache.Object) {
	if replicas := replicasField(object); replicas != nil && *replicas == nil && c.isAutoscaled(stored) {
		*replicas = new(**replicasField(stored))
	}
}

// replicasField is nil for a kind without one.
func replicasField(object cache.Object) **int32 {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return &object.Spec.Replicas
	case *appsv1.StatefulSet:
		return &object.Spec.Replicas
	case *appsv1.ReplicaSet:
		return &object.Spec.Replicas
	}
	return nil
}

// isAutoscaled looks at the manifests too, as one edit may add the autoscaler and drop the replicas.
func (c *controlPlane) isAutoscaled(object cache.Object) bool {
	all := c.store.State.HorizontalPodAutoscalers.All()
	for _, resource := range c.manifests.Resources {
		if written, isAutoscaler := resource.Object.(*v2.HorizontalPodAutoscaler); isAutoscaler {
			all = append(all, written)
		}
	}
	kind := c.store.State.KindOf(object).Resource().GroupKind()
	return slices.ContainsFunc(all, func(autoscaler *v2.HorizontalPodAutoscaler) bool {
		return autoscaler.Namespace == object.GetNamespace() && autoscaler.Spec.ScaleTargetRef.Name == object.GetName() && autoscalers.TargetKind(autoscaler) == kind
	})
}

// isMeasurement finds a write of an autoscaler's status. One comes every few seconds, and is not worth a write to the disk.
func isMeasurement(old, now cache.Object) bool {
	before, was := old.(*v2.HorizontalPodAutoscaler)
	after, is := now.(*v2.HorizontalPodAutoscaler)
	return was && is && before.UID == after.UID && !equality.Semantic.DeepEqual(before.Status, after.Status)
}
