package registry

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"
)

// podDeletion chooses the grace period of a pod's first delete. The library lets later ones only shorten it.
type podDeletion struct {
	runtime.ObjectTyper
	registry *Registry
}

func (d podDeletion) CheckGracefulDelete(ctx context.Context, object runtime.Object, options *metav1.DeleteOptions) bool {
	pod := object.(*v1.Pod)
	period := ptr.Deref(options.GracePeriodSeconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds))
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	switch {
	case pod.Spec.NodeName == "", mirror, pod.Status.Phase == v1.PodSucceeded, pod.Status.Phase == v1.PodFailed:
		// There is no container to stop.
		period = 0
	case period < 0:
		period = 1
	case period == 0 && options.GracePeriodSeconds == nil && d.registry.mayBeAtMostOne(ctx, pod):
		// With 0 the pod would go before its node has confirmed that it has stopped. Only a caller who asks for that gets it.
		period = 1
	}
	options.GracePeriodSeconds = &period
	// Even a period of 0 is first written to the pod, which etcd's alarm would refuse.
	return period > 0 || !d.registry.config.Etcd.Alarmed()
}

// DefaultGarbageCollectionPolicy is for a delete that names no policy. kubectl always names one.
func (s strategy) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	switch {
	case s.resource.OrphanByDefault:
		return rest.OrphanDependents
	case s.resource.Ephemeral:
		// The garbage collector does not follow such objects, and would never remove their finalizer.
		return rest.Unsupported
	}
	return rest.DeleteDependents
}

// withPropagation sets the collector's finalizers as the library does, for a delete that bypasses it.
func withPropagation(finalizers []string, policy *metav1.DeletionPropagation) []string {
	if policy == nil {
		return finalizers
	}
	finalizers = slices.DeleteFunc(finalizers, func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	})
	switch *policy {
	case metav1.DeletePropagationOrphan:
		return append(finalizers, metav1.FinalizerOrphanDependents)
	case metav1.DeletePropagationForeground:
		return append(finalizers, metav1.FinalizerDeleteDependents)
	}
	return finalizers
}
