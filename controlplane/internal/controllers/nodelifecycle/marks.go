package nodelifecycle

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const (
	// reasonLost makes kubectl show a pod that is being deleted as Unknown.
	reasonLost    = "NodeLost"
	reasonTainted = "DeletionByTaintManager"
	// markTimeout is how long another's delete may take to follow its mark. It is Kubernetes' period.
	markTimeout = 2 * time.Minute
)

// mark sets DisruptionTarget, and the reason only where no agent is left to report on the pod.
func (r *evictionPass) mark(pod *v1.Pod, message string) {
	done := workload.Condition(pod, v1.DisruptionTarget).Status == v1.ConditionTrue
	if r.silent() {
		replacement := r.replacementPolicyOf(pod)
		message = withHold(message, replacement)
		done = done && pod.Status.Reason == reasonLost && strings.HasSuffix(pod.Status.Message, heldUntil) == replacement.AtMostOne
	}
	if workload.Finished(pod) || done {
		return
	}
	marked := workload.WithCondition(pod, v1.PodCondition{
		Type:               v1.DisruptionTarget,
		Status:             v1.ConditionTrue,
		Reason:             reasonTainted,
		Message:            message,
		LastTransitionTime: metav1.NewTime(r.now),
	})
	if r.silent() {
		marked.Status.Reason = reasonLost
		marked.Status.Message = message
	}
	r.marks = append(r.marks, reconcile.Write{Verb: reconcile.UpdateStatus, Object: marked, Optional: true})
}

// markedOnly reports whether a pod awaits the delete that its DisruptionTarget announces. A node's own mark announces none.
func markedOnly(pod *v1.Pod) bool {
	mark := workload.Condition(pod, v1.DisruptionTarget)
	return mark.Status == v1.ConditionTrue && mark.Reason != v1.PodReasonTerminationByKubelet && workload.Active(pod)
}

// unmark takes back a mark whose delete never came. A Job would otherwise excuse the pod's own failure.
func (r *evictionPass) unmark(pod *v1.Pod) {
	ours := workload.Condition(pod, v1.DisruptionTarget).Reason == reasonTainted
	// While the node still evicts, the delete may only be waiting for its turn.
	if (!ours || evicts(r.node)) && !r.reached(r.since(pod, lingering).Add(markTimeout)) {
		return
	}
	spared := workload.WithCondition(pod, v1.PodCondition{
		Type:               v1.DisruptionTarget,
		Status:             v1.ConditionFalse,
		Message:            "the pod was not evicted after all",
		LastTransitionTime: metav1.NewTime(r.now),
	})
	if spared.Status.Reason == reasonLost {
		spared.Status.Reason = ""
		spared.Status.Message = ""
	}
	r.unmarks = append(r.unmarks, reconcile.Write{Verb: reconcile.UpdateStatus, Object: spared})
}
