// Package statefulsets keeps the pods and the claims of each StatefulSet's ordinals, and rolls out new templates.
//
// A pod's name is its ordinal, and the store holds one pod of a name. So no lag and no repeated write can give an ordinal
// two pods, as long as no pod is removed before it has stopped: see workload.ReplacementPolicyOf.
package statefulsets

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
	"berth/internal/controller/history"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type controller struct{ state *cache.State }

// New returns the controller.
func New(state *cache.State) reconcile.Controller { return controller{state} }

func selectorOf(set *appsv1.StatefulSet) labels.Selector { return workload.Selector(set.Spec.Selector) }

func (c controller) Watch(enqueue func(cache.Key)) {
	sets := c.state.StatefulSets
	workload.WatchControlled(sets, c.state.Pods, selectorOf, enqueue)
	workload.WatchControlled(sets, c.state.ControllerRevisions, selectorOf, enqueue)
	workload.WatchNamedNodes(c.state.Nodes, sets, func(set *appsv1.StatefulSet) string { return set.Spec.Template.Spec.NodeName }, enqueue)
	cache.WatchNamespaceRemoval(c.state, sets, enqueue)
	watchClaims(c.state, enqueue)
	// Another's pod may have had the name of one of the set's.
	c.state.Pods.Subscribe(func(old, now *v1.Pod) {
		if now != nil {
			return
		}
		if name, _, numbered := splitOrdinal(old.Name); numbered && sets.Get(cache.Key{Namespace: old.Namespace, Name: name}) != nil {
			enqueue(cache.Key{Namespace: old.Namespace, Name: name})
		}
	})
}

func (c controller) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	set := c.state.StatefulSets.Get(key)
	if set == nil || set.DeletionTimestamp != nil || c.state.NamespaceTerminating(key.Namespace) {
		return reconcile.Plan{}
	}
	owner := workload.Owner{Object: set, Resource: c.state.StatefulSets.Resource()}
	selector := selectorOf(set)
	owned, plan := workload.AdoptAndRelease(c.state.ControllerRevisions, owner, selector)
	if len(plan.Stages) > 0 {
		return plan
	}
	pods, plan := workload.AdoptAndReleaseFunc(c.state.Pods, owner, func(pod *v1.Pod) bool {
		prefix, _, _ := splitOrdinal(pod.Name)
		return prefix == set.Name && selector.Matches(labels.Set(pod.Labels))
	})
	if len(plan.Stages) > 0 {
		return plan
	}
	replicas, wake := replicasOf(set, pods, now)
	revisions := history.Of(c.state.ControllerRevisions, owner, owned, &set.Spec.Template, "")
	current := currentRevision(set, revisions, replicas)
	g := goalOf(set, current.Name, revisions.Newest.Name)
	w := writes{claims: claims{c.state, owner, set}, goal: g, current: current, pods: pods, now: now}
	w.holdBackUnsupported(replicas)
	w.add(decide(w.goal, replicas), replicas)

	status := statusOf(set, g, replicas)
	hold := cmp.Or(w.hold, workload.ReplicaFailureIn(set.Status.Conditions).WhileRetrying(w.busy(), pods))
	if w.busy() || len(revisions.Record) > 0 {
		hold = cmp.Or(workload.HoldOf(failure), hold)
	}
	var event *reconcile.Event
	status.Conditions, event = workload.Report(set, set.Status.Conditions, hold, now)
	// The status goes first: it keeps the current revision, and its write fails if the spec has changed since.
	if !equality.Semantic.DeepEqual(status, set.Status) {
		plan = plan.Then(reconcile.Write{Verb: reconcile.UpdateStatus, Object: &appsv1.StatefulSet{ObjectMeta: set.ObjectMeta, Spec: set.Spec, Status: status}, Event: event})
	}
	return w.stages(plan.WakeAt(wake).Then(revisions.Record...)).Then(revisions.Prune(*set.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
		return revision.Name == status.CurrentRevision || slices.ContainsFunc(replicas, func(r replica) bool { return r.revision == revision.Name })
	})...)
}

// replicasOf sorts pods by ordinal. wake is when the next becomes available.
func replicasOf(set *appsv1.StatefulSet, pods []*v1.Pod, now time.Time) (replicas []replica, wake time.Time) {
	var timers reconcile.Plan
	for _, pod := range pods {
		_, ordinal, _ := splitOrdinal(pod.Name)
		available, from := workload.Available(pod, set.Spec.MinReadySeconds, now)
		timers = timers.WakeAt(from)
		replicas = append(replicas, replica{pod, ordinal, pod.Labels[appsv1.StatefulSetRevisionLabel], available && workload.Active(pod)})
	}
	slices.SortFunc(replicas, func(a, b replica) int { return cmp.Compare(a.ordinal, b.ordinal) })
	return replicas, timers.Wake
}
