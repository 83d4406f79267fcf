// Package replicasets keeps the number of pods of each ReplicaSet and ReplicationController.
//
// A status promises the Deployment controller this much: its counts include all that was done for earlier
// generations, and nothing more will be done for them.
package replicasets

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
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
	var creates, deletes, cleanups []reconcile.Write
	var hold workload.Hold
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
	case missing > 0:
		rejected := rejectionsOf(&set.Spec.Template, pods, missing, now)
		if c.servesDeployments {
			missing -= predecessors(c.state, set, pods)
		}
		allowance := workload.AllowanceOf(c.state.Nodes, &set.Spec.Template, pods, now)
		hold = cmp.Or(allowance.Hold, rejected.Hold)
		plan = plan.WakeAt(allowance.Wake)
		if now.Before(rejected.retry) {
			plan = plan.WakeAt(rejected.retry)
			break
		}
		for range min(missing, allowance.Pods) {
			creates = append(creates, owner.CreatePod(owner.NewPod(&set.Spec.Template, c.suffix())))
		}
		if len(creates) > 0 {
			for _, pod := range rejected.superseded[:min(len(rejected.superseded), workload.MaxBurst)] {
				cleanups = append(cleanups, owner.DeletePod(pod))
			}
		}
	}
	busy := len(creates)+len(deletes) > 0
	if !busy {
		failure = nil
	}
	hold = cmp.Or(workload.HoldOf(failure), hold, workload.ReplicaFailureIn(set.Status.Conditions).WhileRetrying(false, pods))
	var event *reconcile.Event
	status.Conditions, event = workload.Report(stored, set.Status.Conditions, hold, now)
	if !c.servesDeployments {
		status.TerminatingReplicas = nil
	}
	// Writes that succeed bring the set up again at once, and a status from before them would be outdated.
	if (!busy || failure != nil) && !equality.Semantic.DeepEqual(status, set.Status) {
		plan = plan.Then(reconcile.Write{Verb: reconcile.UpdateStatus, Object: c.withStatus(stored, status), Event: event})
	}
	return plan.Then(deletes...).ThenSlowly(creates...).Then(cleanups...)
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
		status.FullyLabeledReplicas += workload.OneIf(template.Matches(labels.Set(pod.Labels)))
		status.ReadyReplicas += workload.OneIf(workload.Ready(pod))
		status.AvailableReplicas += workload.OneIf(available)
	}
	return status, plan
}
