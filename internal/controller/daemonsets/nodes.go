package daemonsets

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/workload"
)

// daemonPod is an active pod.
type daemonPod struct {
	*v1.Pod
	current, available bool
}

// nodeState is a node with the set's pods on it.
type nodeState struct {
	node string
	// desired means that the node should get a pod, and allowed that one which it has may stay.
	desired, allowed bool
	// active has the pod that is most worth keeping first.
	active      []daemonPod
	finished    []*v1.Pod
	terminating bool
}

func (s nodeState) available() bool { return len(s.active) > 0 && s.active[0].available }

// groupByNode sorts pods by node. wake is when the next becomes available.
func groupByNode(template *v1.PodTemplateSpec, minReadySeconds int32, nodes []*v1.Node, pods []*v1.Pod, now time.Time) (nodeStates []nodeState, wake time.Time) {
	byName := map[string]nodeState{}
	for _, node := range nodes {
		allowed := workload.Selects(&template.Spec, node) && workload.Untolerated(&template.Spec, node, v1.TaintEffectNoExecute) == nil
		byName[node.Name] = nodeState{allowed: allowed, desired: allowed && workload.Untolerated(&template.Spec, node, v1.TaintEffectNoSchedule) == nil}
	}
	for _, pod := range pods {
		// A pod that was adopted before it had a node counts once it has one.
		node := nodeOf(pod)
		if node == "" {
			continue
		}
		s := byName[node]
		switch {
		case workload.Active(pod):
			available, from := workload.Available(pod, minReadySeconds, now)
			if !from.IsZero() && (wake.IsZero() || from.Before(wake)) {
				wake = from
			}
			s.active = append(s.active, daemonPod{pod, pod.Labels[hashLabel] == template.Labels[hashLabel], available})
		case workload.Terminating(pod):
			s.terminating = true
		case pod.DeletionTimestamp == nil:
			s.finished = append(s.finished, pod)
		}
		byName[node] = s
	}
	for _, node := range slices.Sorted(maps.Keys(byName)) {
		s := byName[node]
		s.node = node
		slices.SortStableFunc(s.active, func(a, b daemonPod) int {
			return cmp.Or(cmp.Compare(workload.OneIf(b.available), workload.OneIf(a.available)), cmp.Compare(workload.OneIf(b.current), workload.OneIf(a.current)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
		})
		nodeStates = append(nodeStates, s)
	}
	return nodeStates, wake
}

func statusOf(set *appsv1.DaemonSet, nodeStates []nodeState) appsv1.DaemonSetStatus {
	status := appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, CollisionCount: set.Status.CollisionCount}
	for _, s := range nodeStates {
		occupied := len(s.active) > 0 || s.terminating
		if !s.desired {
			status.NumberMisscheduled += workload.OneIf(occupied)
			continue
		}
		status.DesiredNumberScheduled++
		status.CurrentNumberScheduled += workload.OneIf(occupied)
		status.UpdatedNumberScheduled += workload.OneIf(len(s.active) == 1 && s.active[0].current)
		status.NumberReady += workload.OneIf(slices.ContainsFunc(s.active, func(d daemonPod) bool { return workload.Ready(d.Pod) }))
		status.NumberAvailable += workload.OneIf(s.available())
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return status
}
