package nodelifecycle

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// heldUntil ends the message of a lost pod that is not removed by force.
const heldUntil = "it stays, and is not replaced, until the node returns, is deleted, or gets the taint " + v1.TaintNodeOutOfService

// replacementPolicyOf is for a pod on a silent node.
func (r *evictionPass) replacementPolicyOf(pod *v1.Pod) workload.ReplacementPolicy {
	// Nothing can start in a namespace that is being deleted, and its Jobs go only after its pods.
	if workload.Finished(pod) || r.state.NamespaceTerminating(pod.Namespace) {
		return workload.ReplacementPolicy{}
	}
	replacement := workload.ReplacementPolicyOf(workload.OwnersIn(r.state), pod)
	if replacement.AtMostOne || replacement.Missing != nil {
		r.holding[r.node.Name] = true
	}
	return replacement
}

func withHold(message string, replacement workload.ReplacementPolicy) string {
	if !replacement.AtMostOne {
		return message
	}
	return fmt.Sprintf("%s. As %s, %s", message, replacement.Why, heldUntil)
}

// watchReplacementPolicies calls enqueue for the nodes with held pods, when an owner may have changed its replacement policy.
func (e *evictor) watchReplacementPolicies(enqueue func(cache.Key)) {
	reconsider := func(changed bool) {
		if !changed {
			return
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		for name := range e.holding {
			enqueue(cache.Key{Name: name})
		}
	}
	e.state.Deployments.Subscribe(func(old, now *appsv1.Deployment) {
		reconsider(old == nil || now == nil || workload.Recreates(old) != workload.Recreates(now))
	})
	e.state.ReplicaSets.Subscribe(func(old, now *appsv1.ReplicaSet) {
		reconsider(old == nil || now == nil || !equality.Semantic.DeepEqual(old.OwnerReferences, now.OwnerReferences))
	})
	e.state.Jobs.Subscribe(func(old, now *batchv1.Job) {
		reconsider(old == nil || now == nil || workload.WaitsForEnd(old) != workload.WaitsForEnd(now))
	})
	e.state.Namespaces.Subscribe(func(_, now *v1.Namespace) { reconsider(now != nil && now.DeletionTimestamp != nil) })
}
