package statefulsets

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/history"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// The wait before a pod that its node has refused is made again.
const (
	minRejectionDelay = 2 * time.Second
	maxRejectionDelay = 5 * time.Minute
)

// writes turns steps into calls.
type writes struct {
	claims
	goal    goal
	current *appsv1.ControllerRevision
	pods    []*v1.Pod
	now     time.Time

	owners, deletes, newClaims, creates, relabels []reconcile.Write
	hold                                          workload.Hold
	timers                                        reconcile.Plan
}

func (w *writes) busy() bool { return len(w.deletes)+len(w.newClaims)+len(w.creates) > 0 }

// stages give a claim its owner before the pod goes, and make it before the pod comes.
func (w *writes) stages(plan reconcile.Plan) reconcile.Plan {
	if len(w.owners) > 0 || len(w.newClaims) > 0 && w.deletesWithSet() {
		// The set may have been deleted with --cascade=orphan. To own its claims again would get them collected.
		plan = plan.Then(reconcile.Write{Verb: reconcile.Confirm, Object: w.set})
	}
	deletes := w.deletes[:min(len(w.deletes), workload.MaxBurst)]
	return plan.WakeAt(w.timers.Wake).Then(w.owners...).Then(deletes...).ThenSlowly(w.newClaims...).ThenSlowly(w.creates...).Then(w.relabels...)
}

// holdBackUnsupported keeps a revision that can never run from every ordinal. No pod is given up for it, and one that goes comes back as it was.
func (w *writes) holdBackUnsupported(replicas []replica) {
	if w.goal.current == w.goal.update && !slices.ContainsFunc(replicas, w.goal.outdated) {
		return
	}
	w.hold = workload.Unsupported(&w.set.Spec.Template)
	if w.hold.Reason != "" {
		w.goal.partition = w.goal.end
		w.goal.maxUnavailable = 0
	}
}

func (w *writes) add(s steps, replicas []replica) {
	w.owners = w.ownership(w.goal, replicas)
	for _, r := range s.finished {
		w.deleteFinished(r)
	}
	for _, r := range s.remove {
		w.delete(r)
	}
	for _, r := range s.replace {
		w.delete(r)
	}
	for _, r := range replicas {
		w.relabels = append(w.relabels, relabel(w.set, r)...)
		// Its claim may have been deleted before the pod had a node.
		if workload.Untaken(r.Pod) && w.goal.wants(r.ordinal) {
			claims, _ := w.provide(r.Name)
			w.newClaims = append(w.newClaims, claims...)
		}
	}
	w.createPods(s.create)
}

func (w *writes) delete(r replica) {
	write := w.owner.DeletePod(r.Pod)
	// A pod that was chosen for not being available may have become so.
	write.Deletion.IfUnchanged = !r.available
	w.deletes = append(w.deletes, write)
}

// deleteFinished leaves a pod that its node has refused in place for a while, as the next would fare no better.
func (w *writes) deleteFinished(r replica) {
	if workload.Rejected(r.Pod) && w.goal.wants(r.ordinal) && r.revision == w.goal.revisionFor(r.ordinal) {
		w.hold = cmp.Or(w.hold, workload.RejectionOf(r.Pod))
		if due := r.CreationTimestamp.Add(w.rejectionDelay(r.Pod)); w.now.Before(due) {
			w.timers = w.timers.WakeAt(due)
			return
		}
	}
	write := w.owner.DeletePod(r.Pod)
	if r.Status.Phase == v1.PodFailed && w.goal.wants(r.ordinal) {
		write.Event.Warning = true
		write.Event.Reason = "RecreatingFailedPod"
		write.Event.Message = fmt.Sprintf("deleted pod %s, which has failed, to make it again: %s %s", r.Name, r.Status.Reason, r.Status.Message)
	}
	w.deletes = append(w.deletes, write)
}

// rejectionDelay is as long as pods had been refused when this one was made, so it doubles without a count to keep.
func (w *writes) rejectionDelay(pod *v1.Pod) time.Duration {
	if podspec.IsRefusal(pod.Status.Reason) {
		return workload.UnsupportedRetry
	}
	reported := workload.ReplicaFailureIn(w.set.Status.Conditions)
	if reported.Reason != workload.ReasonRejected {
		return minRejectionDelay
	}
	return min(max(pod.CreationTimestamp.Sub(reported.Since.Time), minRejectionDelay), maxRejectionDelay)
}

func (w *writes) createPods(ordinals []int) {
	// The ordinals below the partition come first, and have a template of their own.
	for len(ordinals) > 0 {
		revision := w.goal.revisionFor(ordinals[0])
		template := &w.set.Spec.Template
		if revision != w.goal.update {
			template = history.TemplateOf(w.current)
		}
		allowance := workload.AllowanceWith(w.state.Nodes, template, w.bytesPerPod(), w.pods, w.now)
		w.hold = cmp.Or(w.hold, allowance.Hold)
		w.timers = w.timers.WakeAt(allowance.Wake)
		for ; len(ordinals) > 0 && w.goal.revisionFor(ordinals[0]) == revision; ordinals = ordinals[1:] {
			if len(w.creates) < allowance.Pods {
				w.createPod(template, revision, ordinals[0])
			}
		}
	}
}

func (w *writes) createPod(template *v1.PodTemplateSpec, revision string, ordinal int) {
	name := podName(w.set, ordinal)
	if holder := w.state.Pods.Get(cache.Key{Namespace: w.set.Namespace, Name: name}); holder != nil {
		if !metav1.IsControlledBy(holder, w.set) {
			w.hold = cmp.Or(w.hold, workload.Hold{Reason: "NameTaken", Message: fmt.Sprintf("pod %s is not made while a pod of that name, which is not this StatefulSet's, exists", name)})
		}
		return
	}
	claims, hold := w.provide(name)
	if hold.Reason != "" {
		w.hold = cmp.Or(w.hold, hold)
		return
	}
	w.newClaims = append(w.newClaims, claims...)
	w.creates = append(w.creates, w.owner.CreatePod(newPod(w.owner, w.set, template, revision, ordinal)))
}
