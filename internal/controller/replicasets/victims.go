package replicasets

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/workload"
)

// victims orders a set's active pods from the first to delete to the last.
func (c controller[T]) victims(set *appsv1.ReplicaSet, active []*v1.Pod, now time.Time) []*v1.Pod {
	// In a rollout, the pods of the other revisions share the nodes.
	var relatives []*v1.Pod
	if parent := metav1.GetControllerOfNoCopy(set); parent != nil {
		for _, sibling := range c.sets.OwnedBy(parent.UID) {
			if sibling.GetUID() != set.UID {
				relatives = append(relatives, c.state.Pods.OwnedBy(sibling.GetUID())...)
			}
		}
	}
	return orderVictims(active, relatives, set.Spec.MinReadySeconds, now)
}

type candidate struct {
	pod *v1.Pod
	// progress grows with each step toward being available.
	progress, cost int
	// availableFrom is set if only time is lacking.
	availableFrom time.Time
	restarts      int32
	// podsOnNode is how many pods of the family its node has when the pod's turn comes.
	podsOnNode int
}

// orderVictims is pure. Every unavailable pod comes before every available one, on which a rollout's bounds rest.
func orderVictims(active, relatives []*v1.Pod, minReadySeconds int32, now time.Time) []*v1.Pod {
	candidates := make([]candidate, len(active))
	onNode := map[string]int{}
	for _, pod := range slices.Concat(active, relatives) {
		if workload.Active(pod) {
			onNode[pod.Spec.NodeName]++
		}
	}
	for i, pod := range active {
		available, from := workload.Available(pod, minReadySeconds, now)
		steps := []bool{pod.Spec.NodeName != "", pod.Status.Phase == v1.PodRunning, workload.Ready(pod), available}
		c := candidate{pod: pod, availableFrom: from}
		for step, reached := range steps {
			if reached {
				c.progress = step + 1
			}
		}
		c.cost, _ = strconv.Atoi(pod.Annotations[v1.PodDeletionCost])
		for _, container := range pod.Status.ContainerStatuses {
			c.restarts = max(c.restarts, container.RestartCount)
		}
		candidates[i] = c
	}
	order := func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.progress, b.progress), b.availableFrom.Compare(a.availableFrom), cmp.Compare(a.cost, b.cost), cmp.Compare(b.podsOnNode, a.podsOnNode),
			cmp.Compare(b.restarts, a.restarts), b.pod.CreationTimestamp.Compare(a.pod.CreationTimestamp.Time))
	}
	slices.SortStableFunc(candidates, order)
	// Each deletion lowers its node's count, so that a large scale-down does not empty the fullest node.
	for i := range candidates {
		node := candidates[i].pod.Spec.NodeName
		candidates[i].podsOnNode = onNode[node]
		onNode[node]--
	}
	slices.SortStableFunc(candidates, order)
	victims := make([]*v1.Pod, len(candidates))
	for i, c := range candidates {
		victims[i] = c.pod
	}
	return victims
}
