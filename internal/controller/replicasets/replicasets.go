// Package replicasets keeps the number of pods of each ReplicaSet and ReplicationController.
//
// A status promises the Deployment controller this much: its counts include all that was done for earlier
// generations, and nothing more will be done for them.
package replicasets

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const (
	// rejectionWindow is how long a pod that its node refused slows down the making of more.
	rejectionWindow = 30 * time.Minute
	// maxRejectedRound is the most refused pods that count as one round. Only so many finished pods are kept, and a huge set must slow down too.
	maxRejectedRound = 100
)

type controller[T cache.Typed] struct {
	state  *cache.State
	sets   *cache.Table[T]
	suffix func() string

	view       func(T) *appsv1.ReplicaSet
	withStatus func(T, appsv1.ReplicaSetStatus) T
	// servesDeployments is false for ReplicationControllers.
	servesDeployments bool
}

func (c controller[T]) selector(set T) labels.Selector {
	return workload.Selector(c.view(set).Spec.Selector)
}

func (c controller[T]) Watch(enqueue func(cache.Key)) {
	workload.WatchControlled(c.sets, c.state.Pods, c.selector, enqueue)
	cache.WatchNamespaceRemoval(c.state, c.sets, enqueue)
	workload.WatchNamedNodes(c.state.Nodes, c.sets, func(set T) string { return c.view(set).Spec.Template.Spec.NodeName }, enqueue)
	if c.servesDeployments {
		watchPredecessors(c.state, enqueue)
	}
}

func (c controller[T]) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	var absent T
	stored := c.sets.Get(key)
	if stored == absent {
		return reconcile.Plan{}
	}
	set := c.view(stored)
	owner := workload.Owner{Object: stored, Resource: c.sets.Resource()}
	pods, adoption := workload.AdoptAndRelease(c.state.Pods, owner, c.selector(stored))
	if len(adoption.Stages) > 0 {
		return adoption
	}
	active := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !workload.Active(pod) })
	var creates, deletes []reconcile.Write
	var allowance workload.Allowance
	status, plan := statusOf(set, pods, now)
	switch missing := int(*set.Spec.Replicas) - len(active); {
	case set.DeletionTimestamp != nil, c.state.NamespaceTerminating(set.Namespace):
	case missing < 0:
		for i, victim := range c.victims(set, active, now)[:min(-missing, workload.MaxBurst)] {
			if workload.Ready(victim) && len(active)-i <= workload.Keep(set) {
				break
			}
			write := owner.DeletePod(victim)
			// A pod that was chosen for not being ready may have become so, while others have not.
			write.Deletion.IfUnchanged = !workload.Ready(victim)
			deletes = append(deletes, write)
		}
	case missing > 0 && now.Before(afterRejections(pods, missing, now)):
		plan = plan.WakeAt(afterRejections(pods, missing, now))
	case missing > 0:
		if c.servesDeployments {
			missing -= predecessors(c.state, set, pods)
		}
		allowance = workload.AllowanceOf(c.state.Nodes, &set.Spec.Template, pods, now)
		plan = plan.WakeAt(allowance.Wake)
		for range min(missing, allowance.Pods) {
			creates = append(creates, owner.CreatePod(owner.NewPod(&set.Spec.Template, c.suffix())))
		}
	}
	busy := len(creates)+len(deletes) > 0
	if !busy {
		failure = nil
	}
	status.Conditions = withFailure(set.Status.Conditions, failure, allowance, now)
	if !c.servesDeployments {
		status.TerminatingReplicas = nil
	}
	// Writes that succeed bring the set up again at once, and a status from before them would be outdated.
	if (!busy || failure != nil) && !equality.Semantic.DeepEqual(status, set.Status) {
		plan = plan.Then(reconcile.Write{Verb: reconcile.UpdateStatus, Object: c.withStatus(stored, status)})
	}
	return plan.Then(deletes...).ThenSlowly(creates...)
}

// afterRejections is when to make pods again. A pod that names its node, which refuses it, would otherwise be replaced without end.
func afterRejections(pods []*v1.Pod, missing int, now time.Time) time.Time {
	var newest time.Time
	rejected := 0
	for _, pod := range pods {
		neverRan := len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) == 0
		if created := pod.CreationTimestamp.Time; pod.Status.Phase == v1.PodFailed && pod.DeletionTimestamp == nil && neverRan && now.Sub(created) < rejectionWindow {
			rejected++
			if created.After(newest) {
				newest = created
			}
		}
	}
	missing = min(missing, maxRejectedRound)
	// The first replacement of each is immediate.
	if rejected <= missing {
		return time.Time{}
	}
	return newest.Add(backoff.Policy{Start: 2 * time.Second, Max: 5 * time.Minute}.Delay((rejected - 1) / missing))
}

func statusOf(set *appsv1.ReplicaSet, pods []*v1.Pod, now time.Time) (status appsv1.ReplicaSetStatus, plan reconcile.Plan) {
	status.ObservedGeneration = set.Generation
	status.TerminatingReplicas = new(int32(0))
	template := labels.SelectorFromValidatedSet(set.Spec.Template.Labels)
	for _, pod := range pods {
		if workload.Terminating(pod) {
			*status.TerminatingReplicas++
		}
		if !workload.Active(pod) {
			continue
		}
		available, from := workload.Available(pod, set.Spec.MinReadySeconds, now)
		plan = plan.WakeAt(from)
		status.Replicas++
		status.FullyLabeledReplicas += oneIf(template.Matches(labels.Set(pod.Labels)))
		status.ReadyReplicas += oneIf(workload.Ready(pod))
		status.AvailableReplicas += oneIf(available)
	}
	return status, plan
}

func oneIf(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}

// withFailure keeps the first message of a failure that lasts, as later ones differ in the pod's name.
func withFailure(conditions []appsv1.ReplicaSetCondition, failure *reconcile.Failure, allowance workload.Allowance, now time.Time) []appsv1.ReplicaSetCondition {
	isFailure := func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }
	reason, message := allowance.Reason, allowance.Message
	if failure != nil {
		reason = map[reconcile.Verb]string{reconcile.Create: "FailedCreate", reconcile.Delete: "FailedDelete"}[failure.Verb]
		message = failure.Err.Error()
	}
	if i := slices.IndexFunc(conditions, isFailure); i >= 0 && conditions[i].Reason == reason {
		return conditions
	}
	conditions = slices.DeleteFunc(slices.Clone(conditions), isFailure)
	if reason == "" {
		return conditions
	}
	return append(conditions, appsv1.ReplicaSetCondition{
		Type:               appsv1.ReplicaSetReplicaFailure,
		Status:             v1.ConditionTrue,
		Reason:             reason,
		Message:            message,
		LastTransitionTime: metav1.NewTime(now),
	})
}
