package nodelifecycle

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// unreadyTaint is the NoExecute taint that a node's readiness calls for, or nil.
func unreadyTaint(node *v1.Node) *v1.Taint {
	switch readiness(node) {
	case v1.ConditionUnknown:
		return &v1.Taint{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoExecute}
	case v1.ConditionFalse:
		return &v1.Taint{Key: v1.TaintNodeNotReady, Effect: v1.TaintEffectNoExecute}
	}
	return nil
}

// managed reports whether a taint is one that follows a condition, and so not a user's.
func managed(taint v1.Taint) bool {
	switch taint.Key {
	case v1.TaintNodeUnreachable, v1.TaintNodeNotReady:
		return taint.Effect != v1.TaintEffectPreferNoSchedule
	case v1.TaintNodeUnschedulable, v1.TaintNodeMemoryPressure, v1.TaintNodeDiskPressure, v1.TaintNodePIDPressure, v1.TaintNodeNetworkUnavailable:
		return taint.Effect == v1.TaintEffectNoSchedule
	}
	return false
}

// syncTaints returns the write, if one is needed, that gives a node the taints of its conditions.
func syncTaints(node *v1.Node, now time.Time) []reconcile.Write {
	wanted := workload.ConditionTaints(node)
	if taint := unreadyTaint(node); taint != nil {
		wanted = append(wanted, *taint)
	}
	among := func(taints []v1.Taint, taint v1.Taint) bool {
		return slices.ContainsFunc(taints, func(other v1.Taint) bool { return other.MatchTaint(&taint) })
	}
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint v1.Taint) bool { return managed(taint) && !among(wanted, taint) })
	for _, taint := range wanted {
		if !among(taints, taint) {
			taint.TimeAdded = new(metav1.NewTime(now))
			taints = append(taints, taint)
		}
	}
	if slices.Equal(taints, node.Spec.Taints) {
		return nil
	}
	node = node.DeepCopy()
	node.Spec.Taints = taints
	return []reconcile.Write{{Verb: reconcile.Update, Object: node}}
}
