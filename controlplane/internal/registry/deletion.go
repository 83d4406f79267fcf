package registry

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// podDeletion chooses the grace period of a pod's first delete. The library lets later ones only shorten it.
type podDeletion struct{ runtime.ObjectTyper }

func (podDeletion) CheckGracefulDelete(_ context.Context, object runtime.Object, options *metav1.DeleteOptions) bool {
	pod := object.(*v1.Pod)
	period := ptr.Deref(options.GracePeriodSeconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds))
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	switch {
	case pod.Spec.NodeName == "", mirror, pod.Status.Phase == v1.PodSucceeded, pod.Status.Phase == v1.PodFailed:
		// There is no container to stop.
		period = 0
	case period < 0:
		period = 1
	}
	options.GracePeriodSeconds = &period
	return true
}
