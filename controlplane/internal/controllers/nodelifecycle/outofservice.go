package nodelifecycle

import (
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// outOfService reports whether an administrator vouches that the pod no longer runs. A node that is ready proves that wrong.
func (r *evictionPass) outOfService(pod *v1.Pod) bool {
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	if mirror || unreadyTaint(r.node) == nil {
		return false
	}
	return slices.ContainsFunc(r.node.Spec.Taints, func(taint v1.Taint) bool {
		if taint.Key != v1.TaintNodeOutOfService || taint.Effect == v1.TaintEffectPreferNoSchedule {
			return false
		}
		tolerated := slices.ContainsFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
		return !tolerated || pod.DeletionTimestamp != nil
	})
}

// failAndForceDelete fails a pod, for an owner that waits for its end, and removes it by force.
func (r *evictionPass) failAndForceDelete(pod *v1.Pod) {
	message := "node " + r.node.Name + " is out of service"
	if !workload.Finished(pod) {
		r.marks = append(r.marks, reconcile.Write{Verb: reconcile.UpdateStatus, Object: workload.AsCollected(pod, message, r.now)})
	}
	heldByFinalizers := ptr.Deref(pod.DeletionGracePeriodSeconds, -1) == 0
	// Its owner's template names this node. The failed pod slows down the making of more.
	pinned := len(pod.Status.Conditions) == 0 && pod.DeletionTimestamp == nil && metav1.GetControllerOfNoCopy(pod) != nil
	if !heldByFinalizers && !pinned {
		r.force(pod, "removed, as "+message)
	}
}
