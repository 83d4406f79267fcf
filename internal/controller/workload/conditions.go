package workload

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeCondition returns the zero value for a condition that the node lacks.
func NodeCondition(node *v1.Node, kind v1.NodeConditionType) v1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return v1.NodeCondition{}
}

// ConditionTaints are the NoSchedule taints that a node's conditions and its cordon call for, whether or not it has them yet.
func ConditionTaints(node *v1.Node) (taints []v1.Taint) {
	add := func(key string, holds bool) {
		if holds {
			taints = append(taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
		}
	}
	has := func(kind v1.NodeConditionType) bool { return NodeCondition(node, kind).Status == v1.ConditionTrue }
	silent := NodeCondition(node, v1.NodeReady).Status == v1.ConditionUnknown
	add(v1.TaintNodeUnreachable, silent)
	add(v1.TaintNodeNotReady, !silent && !has(v1.NodeReady))
	add(v1.TaintNodeUnschedulable, node.Spec.Unschedulable)
	add(v1.TaintNodeMemoryPressure, has(v1.NodeMemoryPressure))
	add(v1.TaintNodeDiskPressure, has(v1.NodeDiskPressure))
	add(v1.TaintNodePIDPressure, has(v1.NodePIDPressure))
	add(v1.TaintNodeNetworkUnavailable, has(v1.NodeNetworkUnavailable))
	return taints
}

// WithCondition returns a copy of a pod that has the condition. An unchanged status keeps its time of transition.
func WithCondition(pod *v1.Pod, condition v1.PodCondition) *v1.Pod {
	pod = pod.DeepCopy()
	condition.ObservedGeneration = pod.Generation
	i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == condition.Type })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
		return pod
	}
	if old := pod.Status.Conditions[i]; old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	pod.Status.Conditions[i] = condition
	return pod
}

// AsFailed returns a copy of a pod that has failed.
func AsFailed(pod *v1.Pod, message string, now time.Time) *v1.Pod {
	failed := WithCondition(pod, v1.PodCondition{
		Type:               v1.PodReady,
		Status:             v1.ConditionFalse,
		Reason:             "PodFailed",
		LastTransitionTime: metav1.NewTime(now),
	})
	failed.Status.Phase = v1.PodFailed
	failed.Status.Message = message
	return failed
}

// AsCollected is AsFailed for a pod whose node will not report on it again. A Job can tell that from a failure of its own.
func AsCollected(pod *v1.Pod, message string, now time.Time) *v1.Pod {
	return WithCondition(AsFailed(pod, message, now), v1.PodCondition{
		Type:               v1.DisruptionTarget,
		Status:             v1.ConditionTrue,
		Reason:             "DeletionByPodGC",
		Message:            message,
		LastTransitionTime: metav1.NewTime(now),
	})
}
