// Package workload is what the controllers that make pods have in common.
package workload

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// MaxBurst is the most pods that one plan creates or deletes, so that a later change of the spec soon takes effect.
const MaxBurst = 500

// Finished reports whether a pod's containers have stopped for good.
func Finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Active reports whether a pod counts as a replica: it is neither finished nor being deleted.
func Active(pod *v1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// Terminating reports whether a pod is being deleted and may still run.
func Terminating(pod *v1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp != nil }

// Stopping reports whether a deleted pod is still waited for. One that was deleted by force or had no node will report no end.
func Stopping(pod *v1.Pod) bool {
	return Terminating(pod) && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
}

// Condition returns the zero value for a condition that the pod lacks.
func Condition(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

// Ready reports whether a pod's Ready condition is true.
func Ready(pod *v1.Pod) bool { return Condition(pod, v1.PodReady).Status == v1.ConditionTrue }

// Available reports whether a pod has been ready for long enough. If only time is lacking, it says when that ends.
func Available(pod *v1.Pod, minReadySeconds int32, now time.Time) (available bool, from time.Time) {
	ready := Condition(pod, v1.PodReady)
	if ready.Status != v1.ConditionTrue || minReadySeconds == 0 {
		return ready.Status == v1.ConditionTrue, time.Time{}
	}
	// The stored time is cut to a second, and the wait must not be short.
	from = ready.LastTransitionTime.Add(time.Duration(minReadySeconds+1) * time.Second)
	if now.Before(from) {
		return false, from
	}
	return true, time.Time{}
}

// OneIf is for the counts of a status.
func OneIf(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}

// Owner is an object that controls others.
type Owner struct {
	cache.Object
	Resource cache.Resource
}

// Reference is what the owner's dependents carry.
func (o Owner) Reference() metav1.OwnerReference {
	return *metav1.NewControllerRef(o.Object, o.Resource.GroupVersionKind)
}

// NewPod returns a pod of the template, named after the owner and the suffix.
func (o Owner) NewPod(template *v1.PodTemplateSpec, suffix string) *v1.Pod {
	// The name becomes the host name, which holds 63 characters.
	prefix := o.GetName() + "-"
	return &v1.Pod{Spec: *template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace:       o.GetNamespace(),
		GenerateName:    prefix,
		Name:            prefix[:min(len(prefix), 63-len(suffix))] + suffix,
		Labels:          maps.Clone(template.Labels),
		Annotations:     maps.Clone(template.Annotations),
		Finalizers:      slices.Clone(template.Finalizers),
		OwnerReferences: []metav1.OwnerReference{o.Reference()},
	}}
}

// CreatePod is the write with Kubernetes' Events.
func (o Owner) CreatePod(pod *v1.Pod) reconcile.Write {
	return reconcile.Write{Verb: reconcile.Create, Object: pod, Event: &reconcile.Event{
		About:         o.Object,
		Reason:        "SuccessfulCreate",
		Message:       "created pod " + pod.Name,
		FailureReason: "FailedCreate",
	}}
}

// DeletePod is the graceful write with Kubernetes' Events.
func (o Owner) DeletePod(pod *v1.Pod) reconcile.Write {
	return reconcile.Write{Verb: reconcile.Delete, Object: pod, Event: &reconcile.Event{
		About:         o.Object,
		Reason:        "SuccessfulDelete",
		Message:       "deleted pod " + pod.Name,
		FailureReason: "FailedDelete",
	}}
}
