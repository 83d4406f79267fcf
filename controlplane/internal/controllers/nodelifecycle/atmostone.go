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

// promiseFor is for a pod on a silent node.
func (r *round) promiseFor(pod *v1.Pod) workload.Promise {
	// Nothing can start in a namespace that is being deleted, and its Jobs go only after its pods.
	if workload.Finished(pod) || r.state.Closing(pod.Namespace) {
		return workload.Promise{}
	}
	promise := workload.PromiseFor(workload.OwnersIn(r.state), pod)
	if promise.AtMostOne || promise.Missing != nil {
		r.holding[r.node.Name] = true
	}
	return promise
}

func withHold(message string, promise workload.Promise) string {
	if !promise.AtMostOne {
		return message
	}
	return fmt.Sprintf("%s. As %s, %s", message, promise.Why, heldUntil)
}

// watchPromises calls due for the nodes with held pods, when an owner may have made or withdrawn its promise.
func (e *evictor) watchPromises(due func(cache.Key)) {
	reconsider := func(changed bool) {
		if !changed {
			return
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		for name := range e.holding {
			due(cache.Key{Name: name})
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
