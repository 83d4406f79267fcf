package nodelifecycle

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// healthController marks a silent node and its pods. An agent that returns undoes that itself, but for the taints.
type healthController struct {
	state   *cache.State
	monitor *monitor
}

func (h healthController) Watch(enqueue func(cache.Key)) {
	watchNodes(h.state, func(node *v1.Node) bool { return readiness(node) == v1.ConditionUnknown }, enqueue)
}

func (h healthController) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	node := h.state.Nodes.Get(key)
	if node == nil {
		return reconcile.Plan{}
	}
	silentFrom := h.monitor.silentFrom(node.Name)
	if now.Before(silentFrom) {
		return reconcile.Do(syncTaints(node, now)...).WakeAt(silentFrom)
	}
	if readiness(node) != v1.ConditionUnknown {
		message := fmt.Sprintf("nothing has been heard from node %s for %s", node.Name, h.monitor.grace)
		return reconcile.Do(reconcile.Write{Verb: reconcile.UpdateStatus, Object: asUnknown(node, message, now), Event: &reconcile.Event{
			About:   node,
			Warning: true,
			Reason:  "NodeNotReady",
			Message: message,
		}})
	}
	writes := syncTaints(node, now)
	for _, pod := range h.state.Pods.OnNode(node.Name) {
		if workload.Ready(pod) {
			message := "node " + node.Name + " is silent"
			writes = append(writes, reconcile.Write{Verb: reconcile.UpdateStatus, Object: workload.WithCondition(pod, v1.PodCondition{
				Type:               v1.PodReady,
				Status:             v1.ConditionFalse,
				Reason:             "NodeNotReady",
				Message:            message,
				LastTransitionTime: metav1.NewTime(now),
			}), Event: &reconcile.Event{About: pod, Warning: true, Reason: "NodeNotReady", Message: message}})
		}
	}
	return reconcile.Do(writes...)
}

// asUnknown covers the conditions that a node reports itself, and leaves those of other programs.
func asUnknown(node *v1.Node, message string, now time.Time) *v1.Node {
	node = node.DeepCopy()
	reason := "NodeStatusUnknown"
	if readiness(node) == "" {
		node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: v1.NodeReady})
		reason = "NodeStatusNeverUpdated"
	}
	for i := range node.Status.Conditions {
		switch c := &node.Status.Conditions[i]; c.Type {
		case v1.NodeReady, v1.NodeMemoryPressure, v1.NodeDiskPressure, v1.NodePIDPressure:
			c.Status = v1.ConditionUnknown
			c.Reason = reason
			c.Message = message
			c.LastTransitionTime = metav1.NewTime(now)
		}
	}
	return node
}
