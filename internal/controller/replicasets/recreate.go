package replicasets

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// predecessors counts the pods that are no replicas, and yet keep a replica's place until they have stopped.
// Only the set of a Recreate Deployment has any: its terminating pods, and those of a set that was deleted.
func predecessors(state *cache.State, set *appsv1.ReplicaSet, own []*v1.Pod) (count int) {
	key, controlled := workload.ControllerKey(set, state.Deployments.Resource())
	d := state.Deployments.Get(key)
	// The table may not show the Deployment yet.
	known := d != nil && metav1.IsControlledBy(set, d)
	if !controlled || known && !workload.Recreates(d) {
		return 0
	}
	for _, pod := range own {
		if workload.Stopping(pod) {
			count++
		}
	}
	if !known {
		return count
	}
	selector := workload.Selector(d.Spec.Selector)
	for _, pod := range state.Pods.InNamespace(set.Namespace) {
		if selector.Matches(labels.Set(pod.Labels)) && isOwnerless(state, pod) {
			count++
		}
	}
	return count
}

// isOwnerless reports whether a pod may still run although its ReplicaSet has gone.
func isOwnerless(state *cache.State, pod *v1.Pod) bool {
	key, controlled := workload.ControllerKey(pod, state.ReplicaSets.Resource())
	if !controlled || !workload.Active(pod) && !workload.Stopping(pod) {
		return false
	}
	set := state.ReplicaSets.Get(key)
	return set == nil || !metav1.IsControlledBy(pod, set)
}

// watchPredecessors calls enqueue for the sets whose wait a change of a Deployment or of a stray pod may end.
func watchPredecessors(state *cache.State, enqueue func(cache.Key)) {
	setsOf := func(d *appsv1.Deployment) {
		for _, set := range state.ReplicaSets.OwnedBy(d.UID) {
			enqueue(cache.KeyOf(set))
		}
	}
	state.Deployments.Subscribe(func(old, now *appsv1.Deployment) {
		if now != nil && (old == nil || workload.Recreates(old) != workload.Recreates(now)) {
			setsOf(now)
		}
	})
	state.Pods.Subscribe(func(old, _ *v1.Pod) {
		if old == nil || !isOwnerless(state, old) {
			return
		}
		for _, d := range state.Deployments.InNamespace(old.Namespace) {
			if workload.Recreates(d) {
				setsOf(d)
			}
		}
	})
}
