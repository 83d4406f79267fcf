// Package daemonsets keeps one pod of each DaemonSet on each node that it selects, and rolls out new templates.
package daemonsets

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
	"berth/internal/controller/history"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type controller struct {
	state  *cache.State
	suffix func() string
}

// New returns the controller. suffix gives the random end of a pod's name.
func New(state *cache.State, suffix func() string) reconcile.Controller {
	return controller{state, suffix}
}

func selectorOf(set *appsv1.DaemonSet) labels.Selector { return workload.Selector(set.Spec.Selector) }

func (c controller) Watch(enqueue func(cache.Key)) {
	workload.WatchControlled(c.state.DaemonSets, c.state.Pods, selectorOf, enqueue)
	workload.WatchControlled(c.state.DaemonSets, c.state.ControllerRevisions, selectorOf, enqueue)
	cache.WatchNamespaceRemoval(c.state, c.state.DaemonSets, enqueue)
	c.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if old == nil || now == nil || !maps.Equal(old.Labels, now.Labels) || !equality.Semantic.DeepEqual(old.Spec.Taints, now.Spec.Taints) {
			for _, set := range c.state.DaemonSets.All() {
				enqueue(cache.KeyOf(set))
			}
		}
	})
}

func (c controller) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	set := c.state.DaemonSets.Get(key)
	if set == nil {
		return reconcile.Plan{}
	}
	owner := workload.Owner{Object: set, Resource: c.state.DaemonSets.Resource()}
	pods, plan := workload.AdoptAndRelease(c.state.Pods, owner, selectorOf(set))
	if len(plan.Stages) > 0 {
		return plan
	}
	owned, plan := workload.AdoptAndRelease(c.state.ControllerRevisions, owner, selectorOf(set))
	if len(plan.Stages) > 0 {
		return plan
	}
	template := templateOf(set)
	nodeStates, wake := groupByNode(template, set.Spec.MinReadySeconds, c.state.Nodes.All(), pods, now)
	status := statusOf(set, nodeStates)
	w := writes{owner: owner, template: template, suffix: c.suffix}
	var record, prune []reconcile.Write
	if set.DeletionTimestamp == nil && !c.state.NamespaceTerminating(set.Namespace) {
		plan = plan.WakeAt(w.addAll(nodeStates, boundsOf(set.Spec.UpdateStrategy, int(status.DesiredNumberScheduled)), now))
		// The pods go by the template's hash and not by the revisions, so a set that has none yet keeps its pods.
		revisions := history.Of(c.state.ControllerRevisions, owner, owned, &set.Spec.Template, template.Labels[hashLabel])
		record = revisions.Record
		prune = revisions.Prune(*set.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
			return slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Labels[hashLabel] == revision.Labels[hashLabel] })
		})
	}
	busy := w.count()+len(record) > 0
	if !busy {
		failure = nil
	}
	hold := cmp.Or(workload.HoldOf(failure), w.hold, workload.ReplicaFailureIn(set.Status.Conditions).WhileRetrying(false, pods))
	var event *reconcile.Event
	status.Conditions, event = workload.Report(set, set.Status.Conditions, hold, now)
	// Writes that succeed bring the set up again at once, and a status from before them would be outdated.
	if (!busy || failure != nil) && !equality.Semantic.DeepEqual(status, set.Status) {
		plan = plan.Then(reconcile.Write{Verb: reconcile.UpdateStatus, Object: &appsv1.DaemonSet{ObjectMeta: set.ObjectMeta, Spec: set.Spec, Status: status}, Event: event})
	}
	return plan.WakeAt(wake).Then(record...).Then(w.deletes...).ThenSlowly(w.creates...).Then(w.cleanups...).Then(prune...)
}

// writes turns steps into calls.
type writes struct {
	owner    workload.Owner
	template *v1.PodTemplateSpec
	suffix   func() string

	// cleanups delete finished pods. They come last, as those hold the back-off until their successors exist.
	deletes, creates, cleanups []reconcile.Write
	hold                       workload.Hold
}

func (w *writes) count() int { return len(w.deletes) + len(w.creates) + len(w.cleanups) }

// addAll returns when the first create that has to wait is due, or zero.
func (w *writes) addAll(nodeStates []nodeState, limit bounds, now time.Time) time.Time {
	if slices.ContainsFunc(nodeStates, func(s nodeState) bool { return s.desired && (len(s.active) == 0 || !s.active[0].current) }) {
		w.hold = workload.Unsupported(w.template)
	}
	supported := w.hold.Reason == ""
	if !supported {
		// No pod is given up for one that can never run.
		limit = bounds{}
	}
	var timers reconcile.Plan
	for _, step := range decide(nodeStates, limit) {
		step.create = step.create && supported
		if w.count() < workload.MaxBurst {
			timers = timers.WakeAt(w.add(step, now))
		}
	}
	return timers.Wake
}

// add returns when a create that has to wait is due, or zero.
func (w *writes) add(step step, now time.Time) (due time.Time) {
	for _, pod := range step.remove {
		write := w.owner.DeletePod(pod.Pod)
		// A pod that was chosen for not being available may have become so.
		write.Deletion.IfUnchanged = !pod.available
		w.deletes = append(w.deletes, write)
	}
	if step.create {
		failures, due := afterFailures(step.finished, w.template.Labels[hashLabel], now)
		if now.Before(due) {
			for _, pod := range step.finished {
				if workload.Rejected(pod) {
					w.hold = cmp.Or(w.hold, workload.RejectionOf(pod))
				}
			}
			return due
		}
		pod := w.owner.NewPod(w.template, w.suffix())
		pinToNode(pod, step.node)
		if failures > 0 {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, failuresAnnotation, strconv.Itoa(failures))
		}
		w.creates = append(w.creates, w.owner.CreatePod(pod))
	}
	for _, pod := range step.finished {
		write := w.owner.DeletePod(pod)
		if pod.Status.Phase == v1.PodFailed {
			write.Event.Warning = true
			write.Event.Reason = "FailedDaemonPod"
			write.Event.Message = fmt.Sprintf("deleted pod %s, which failed on node %s: %s %s", pod.Name, step.node, pod.Status.Reason, pod.Status.Message)
		}
		w.cleanups = append(w.cleanups, write)
	}
	return time.Time{}
}
