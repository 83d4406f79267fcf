package statefulsets

import (
	appsv1 "k8s.io/api/apps/v1"

	"berth/internal/controller/history"
	"berth/internal/controller/workload"
)

// currentRevision is the last one that was rolled out to every pod. A set that has adopted its pods goes by the lowest.
func currentRevision(set *appsv1.StatefulSet, revisions history.History, replicas []replica) *appsv1.ControllerRevision {
	names := []string{set.Status.CurrentRevision}
	if len(replicas) > 0 {
		names = append(names, replicas[0].revision)
	}
	for _, name := range names {
		if revision := revisions.Named(name); revision != nil && (revision == revisions.Newest || history.TemplateOf(revision) != nil) {
			return revision
		}
	}
	return revisions.Newest
}

func statusOf(set *appsv1.StatefulSet, g goal, replicas []replica) appsv1.StatefulSetStatus {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           int32(len(replicas)),
		CurrentRevision:    g.current,
		UpdateRevision:     g.update,
		CollisionCount:     set.Status.CollisionCount,
	}
	for _, r := range replicas {
		if workload.Active(r.Pod) {
			status.ReadyReplicas += workload.OneIf(workload.Ready(r.Pod))
			status.AvailableReplicas += workload.OneIf(r.available)
			status.CurrentReplicas += workload.OneIf(r.revision == g.current)
			status.UpdatedReplicas += workload.OneIf(r.revision == g.update)
		}
	}
	if all := *set.Spec.Replicas; status.Replicas == all && status.UpdatedReplicas == all && status.AvailableReplicas == all {
		status.CurrentRevision = g.update
		status.CurrentReplicas = all
	}
	return status
}
