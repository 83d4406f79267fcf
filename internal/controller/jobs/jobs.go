// Package jobs runs each Job's pods until enough have succeeded or too many have failed, and counts them exactly.
package jobs

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/cronjobs"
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

func selectorOf(job *batchv1.Job) labels.Selector { return workload.Selector(job.Spec.Selector) }

func managedHere(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) == batchv1.JobControllerName
}

func (c controller) Watch(enqueue func(cache.Key)) {
	workload.WatchControlled(c.state.Jobs, c.state.Pods, selectorOf, enqueue)
	workload.WatchNamedNodes(c.state.Nodes, c.state.Jobs, func(job *batchv1.Job) string { return job.Spec.Template.Spec.NodeName }, enqueue)
	cache.WatchNamespaceRemoval(c.state, c.state.Jobs, enqueue)
	c.state.CronJobs.Subscribe(func(old, now *batchv1.CronJob) {
		for _, job := range c.state.Jobs.OwnedBy(cache.Either(old, now).UID) {
			if job.Spec.TTLSecondsAfterFinished != nil {
				enqueue(cache.KeyOf(job))
			}
		}
	})
}

func (c controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	job := c.state.Jobs.Get(key)
	if job == nil || job.DeletionTimestamp != nil || c.state.NamespaceTerminating(key.Namespace) {
		return reconcile.Plan{}
	}
	if end := trueCondition(&job.Status, batchv1.JobComplete, batchv1.JobFailed); end != nil {
		if job.Spec.TTLSecondsAfterFinished != nil && cronjobs.Awaited(c.state, job) {
			return reconcile.Plan{}
		}
		return expire(job, end.LastTransitionTime.Time, now)
	}
	if !managedHere(job) {
		return reportManagedElsewhere(job)
	}
	owner := workload.Owner{Object: job, Resource: c.state.Jobs.Resource()}
	pods, adoption := workload.AdoptAndRelease(c.state.Pods, owner, selectorOf(job))
	if len(adoption.Stages) == 0 {
		return c.advance(owner, newJobState(job, pods), now)
	}
	for _, write := range slices.Concat(adoption.Stages...) {
		// These are copies.
		if pod, isPod := write.Object.(*v1.Pod); isPod && metav1.IsControlledBy(pod, job) {
			track(pod)
		}
	}
	return adoption
}

// advance stores the status first, as a pod may lose its finalizer only after that.
func (c controller) advance(owner workload.Owner, t *jobState, now time.Time) (plan reconcile.Plan) {
	job := t.job
	status := t.job.Status.DeepCopy()
	stamp := metav1.NewTime(now).Rfc3339Copy()
	var event *reconcile.Event
	if !decided(status) {
		event = followSuspension(job, status, stamp)
		if outcome := t.outcome(deadlineOf(job, status), now); outcome != nil {
			setCondition(status, *outcome, stamp)
		}
	}
	var finalizers, deletes, creates []reconcile.Write
	for _, pod := range t.record(status) {
		finalizers = append(finalizers, setTracking(pod, false))
	}
	if decided(status) {
		for _, pod := range t.active[:min(len(t.active), workload.MaxBurst)] {
			deletes = append(deletes, owner.DeletePod(pod))
		}
		if len(t.active)+len(t.stopping)+len(finalizers) == 0 {
			event = finish(job, status, stamp)
		}
	} else {
		kept, surplus := t.choose()
		for _, pod := range kept {
			// It was about to be stopped when the Job came to need it again.
			if !tracked(pod) {
				finalizers = append(finalizers, setTracking(pod, true))
			}
		}
		for _, pod := range surplus[:min(len(surplus), workload.MaxBurst)] {
			// Without the finalizer, its end is no failure.
			deletes = append(deletes, owner.DeletePod(pod))
			if tracked(pod) {
				finalizers = append(finalizers, setTracking(pod, false))
			}
		}
		missingPods, due := t.missingPods(now)
		var hold workload.Hold
		if !due.IsZero() {
			hold = t.rejection()
		}
		if len(missingPods) > 0 {
			allowance := workload.AllowanceOf(c.state.Nodes, &job.Spec.Template, t.pods, now)
			missingPods = missingPods[:min(len(missingPods), allowance.Pods)]
			hold = allowance.Hold
			plan = plan.WakeAt(allowance.Wake)
		}
		// A Job has no condition for this.
		creates = workload.Announce(hold.Warning(job))
		for _, v := range missingPods {
			creates = append(creates, owner.CreatePod(newPod(owner, job, v.index, v.before, c.suffix())))
		}
		plan = plan.WakeAt(due).WakeAt(deadlineOf(job, status))
	}
	if !equality.Semantic.DeepEqual(*status, job.Status) {
		plan = plan.Then(reconcile.Write{
			Verb:   reconcile.UpdateStatus,
			Object: &batchv1.Job{ObjectMeta: job.ObjectMeta, Spec: job.Spec, Status: *status},
			Event:  event,
		})
	}
	return plan.Then(finalizers...).Then(deletes...).ThenSlowly(creates...)
}

// expire deletes a finished Job when its time to live is over.
func expire(job *batchv1.Job, finished, now time.Time) reconcile.Plan {
	if job.Spec.TTLSecondsAfterFinished == nil {
		return reconcile.Plan{}
	}
	if due := after(finished, int64(*job.Spec.TTLSecondsAfterFinished)); now.Before(due) {
		return reconcile.Plan{Wake: due}
	}
	// The time may just have been extended. Its pods have stopped, so it is spared the search that a foreground deletion costs.
	return reconcile.Do(reconcile.Write{Verb: reconcile.Delete, Object: job, Deletion: reconcile.Deletion{IfUnchanged: true}})
}

// reportManagedElsewhere says why nothing happens, for as long as the other controller has not shown itself.
func reportManagedElsewhere(job *batchv1.Job) reconcile.Plan {
	if !equality.Semantic.DeepEqual(job.Status, batchv1.JobStatus{}) {
		return reconcile.Plan{}
	}
	return reconcile.Do(reconcile.Write{Verb: reconcile.Confirm, Object: job, Event: &reconcile.Event{
		About:   job,
		Reason:  "ManagedElsewhere",
		Message: "waiting for the controller " + *job.Spec.ManagedBy + "; create the Job without managedBy to have Berth run it",
	}})
}
