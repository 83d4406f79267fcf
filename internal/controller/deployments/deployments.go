// Package deployments rolls each Deployment out over its ReplicaSets.
//
// It sizes them only by what they report, and only while each has reported on its present size. The ReplicaSets' table
// is then the one source of every count, so no lag between tables can break the surge or the availability bound.
package deployments

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type controller struct{ state *cache.State }

// New returns the controller.
func New(state *cache.State) reconcile.Controller { return controller{state} }

func selectorOf(d *appsv1.Deployment) labels.Selector { return workload.Selector(d.Spec.Selector) }

func (c controller) Watch(enqueue func(cache.Key)) {
	workload.WatchControlled(c.state.Deployments, c.state.ReplicaSets, selectorOf, enqueue)
	cache.WatchNamespaceRemoval(c.state, c.state.Deployments, enqueue)
	c.watchHostPorts(enqueue)
	c.watchConfig(enqueue)
}

// rollout is a Deployment with its ReplicaSets.
type rollout struct {
	*appsv1.Deployment
	owner workload.Owner
	// sets end with current, which has the Deployment's template, unless that is nil.
	sets    []*appsv1.ReplicaSet
	current *appsv1.ReplicaSet
	now     time.Time
	// unsupported is zero unless no node can run the template, and no pod of it runs.
	unsupported workload.Hold
}

func (c controller) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	d := c.state.Deployments.Get(key)
	if d == nil || d.DeletionTimestamp != nil || c.state.NamespaceTerminating(d.Namespace) {
		return reconcile.Plan{}
	}
	r := rollout{Deployment: d, owner: workload.Owner{Object: d, Resource: c.state.Deployments.Resource()}, now: now}
	var plan reconcile.Plan
	r.sets, plan = workload.AdoptAndRelease(c.state.ReplicaSets, r.owner, selectorOf(d))
	if len(plan.Stages) > 0 {
		return plan
	}
	r.current = byRevision(d, r.sets)
	if change := slices.Concat(c.followConfig(r), r.rollBack()); len(change) > 0 {
		return reconcile.Do(change[0])
	}
	if slices.ContainsFunc(r.sets, func(set *appsv1.ReplicaSet) bool { return set.Status.ObservedGeneration < set.Generation }) {
		return reconcile.Plan{}
	}
	if *d.Spec.Replicas > 0 && (r.current == nil || r.current.Status.Replicas == 0) {
		r.unsupported = workload.Unsupported(&d.Spec.Template)
	}
	writes := c.nextStep(r)
	// Writes that succeed bring the Deployment up again at once, and a status from before them would be outdated.
	if len(writes) > 0 && failure == nil {
		return reconcile.Do(writes...)
	}
	if len(writes) == 0 {
		failure = nil
	}
	return c.report(r, failure).Then(writes...)
}

func stateOf(set *appsv1.ReplicaSet) setState {
	m := setState{pods: int(set.Status.Replicas), terminating: int(ptr.Deref(set.Status.TerminatingReplicas, 0))}
	// One that is being deleted makes no pod, and those that it has are about to go.
	if set.DeletionTimestamp == nil {
		m.size = int(*set.Spec.Replicas)
		m.available = int(set.Status.AvailableReplicas)
		m.size = max(m.size, min(m.available, workload.Keep(set)))
		m.scaledFor.replicas = number(set, replicasAnnotation)
		m.scaledFor.maxPods = number(set, maxReplicasAnnotation)
	}
	return m
}

func (c controller) nextStep(r rollout) (writes []reconcile.Write) {
	sets := r.sets
	b := boundsOf(r.Deployment)
	switch {
	case r.current != nil:
		// This goes alone, as another minReadySeconds changes what is available.
		if updated := r.asCurrent(r.current); !maps.Equal(updated.Annotations, r.current.Annotations) || updated.Spec.MinReadySeconds != r.current.Spec.MinReadySeconds {
			return []reconcile.Write{{Verb: reconcile.Update, Object: updated}}
		}
	case !b.paused:
		sets = append(slices.Clone(sets), c.newSet(r))
	}
	setStates := make([]setState, len(sets))
	for i, set := range sets {
		setStates[i] = stateOf(set)
	}
	hasCurrent := r.current != nil || !b.paused
	targets := nextSizes(b, setStates, hasCurrent)
	if hasCurrent && r.unsupported.Reason != "" {
		targets = sizesWithoutRollout(b, setStates)
	}
	for i, next := range targets {
		set := sets[i]
		scaledFor := setStates[i].scaledFor
		same := next.size == int(*set.Spec.Replicas)
		if same {
			// Without a new generation, nothing would show whether the set has heard of a higher number.
			next.keep = min(next.keep, workload.Keep(set))
		}
		noted := next.keep == workload.Keep(set) && (next.size == 0 || scaledFor.replicas == b.replicas && scaledFor.maxPods == b.maxPods)
		if set.DeletionTimestamp == nil && (set.UID == "" || !same || !noted) {
			writes = append(writes, r.resize(set, next, b))
		}
	}
	return writes
}

func (r rollout) resize(set *appsv1.ReplicaSet, next target, b bounds) reconcile.Write {
	resized := set.DeepCopy()
	size := next.size
	resized.Spec.Replicas = new(int32(size))
	metav1.SetMetaDataAnnotation(&resized.ObjectMeta, replicasAnnotation, strconv.Itoa(b.replicas))
	resized.Annotations[maxReplicasAnnotation] = strconv.Itoa(b.maxPods)
	delete(resized.Annotations, workload.KeepAnnotation)
	if next.keep > 0 {
		resized.Annotations[workload.KeepAnnotation] = strconv.Itoa(next.keep)
	}
	write := reconcile.Write{Verb: reconcile.Update, Object: resized, Event: &reconcile.Event{About: r.Deployment}}
	if set.UID == "" {
		write.Verb = reconcile.Create
		write.Event.FailureReason = reasonCreateError
	}
	if before := int(*set.Spec.Replicas); size != before {
		write.Event.Reason = "ScalingReplicaSet"
		write.Event.Message = fmt.Sprintf("scaled ReplicaSet %s from %d to %d", set.Name, before, size)
	}
	return write
}
