package replicasets

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// ForReplicaSets returns the controller. suffix gives the random end of a pod's name.
func ForReplicaSets(state *cache.State, suffix func() string) reconcile.Controller {
	return controller[*appsv1.ReplicaSet]{
		state:             state,
		sets:              state.ReplicaSets,
		suffix:            suffix,
		servesDeployments: true,
		view:              func(set *appsv1.ReplicaSet) *appsv1.ReplicaSet { return set },
		withStatus: func(set *appsv1.ReplicaSet, status appsv1.ReplicaSetStatus) *appsv1.ReplicaSet {
			return &appsv1.ReplicaSet{ObjectMeta: set.ObjectMeta, Spec: set.Spec, Status: status}
		},
	}
}

// ForReplicationControllers returns the same controller, which sees each as a ReplicaSet.
func ForReplicationControllers(state *cache.State, suffix func() string) reconcile.Controller {
	return controller[*v1.ReplicationController]{
		state:      state,
		sets:       state.ReplicationControllers,
		suffix:     suffix,
		view:       asReplicaSet,
		withStatus: withReplicaSetStatus,
	}
}

func asReplicaSet(rc *v1.ReplicationController) *appsv1.ReplicaSet {
	status := rc.Status
	set := &appsv1.ReplicaSet{
		ObjectMeta: rc.ObjectMeta,
		Spec: appsv1.ReplicaSetSpec{
			Replicas:        rc.Spec.Replicas,
			MinReadySeconds: rc.Spec.MinReadySeconds,
			Selector:        &metav1.LabelSelector{MatchLabels: rc.Spec.Selector},
			Template:        *rc.Spec.Template,
		},
		Status: appsv1.ReplicaSetStatus{
			Replicas:             status.Replicas,
			FullyLabeledReplicas: status.FullyLabeledReplicas,
			ReadyReplicas:        status.ReadyReplicas,
			AvailableReplicas:    status.AvailableReplicas,
			ObservedGeneration:   status.ObservedGeneration,
		},
	}
	for _, c := range status.Conditions {
		set.Status.Conditions = append(set.Status.Conditions, appsv1.ReplicaSetCondition{
			Type:               appsv1.ReplicaSetConditionType(c.Type),
			Status:             c.Status,
			LastTransitionTime: c.LastTransitionTime,
			Reason:             c.Reason,
			Message:            c.Message,
		})
	}
	return set
}

func withReplicaSetStatus(rc *v1.ReplicationController, status appsv1.ReplicaSetStatus) *v1.ReplicationController {
	changed := &v1.ReplicationController{ObjectMeta: rc.ObjectMeta, Spec: rc.Spec, Status: v1.ReplicationControllerStatus{
		Replicas:             status.Replicas,
		FullyLabeledReplicas: status.FullyLabeledReplicas,
		ReadyReplicas:        status.ReadyReplicas,
		AvailableReplicas:    status.AvailableReplicas,
		ObservedGeneration:   status.ObservedGeneration,
	}}
	for _, c := range status.Conditions {
		changed.Status.Conditions = append(changed.Status.Conditions, v1.ReplicationControllerCondition{
			Type:               v1.ReplicationControllerConditionType(c.Type),
			Status:             c.Status,
			LastTransitionTime: c.LastTransitionTime,
			Reason:             c.Reason,
			Message:            c.Message,
		})
	}
	return changed
}
