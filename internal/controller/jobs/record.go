package jobs

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/controller/workload"
)

// record brings the counts of a status up to date, and returns the pods that may lose their finalizer once it is stored.
//
// A pod is counted exactly once, wherever the controller stops: its UID is listed in the status, then its finalizer
// comes off, and then one write moves the UID from the list to the counter.
func (t *jobState) record(status *batchv1.JobStatus) (release []*v1.Pod) {
	held := sets.New[types.UID]()
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	for _, pod := range t.pods {
		if tracked(pod) && t.listed.Has(pod.UID) {
			held.Insert(pod.UID)
			release = append(release, pod)
		}
	}
	settle := func(list *[]types.UID, counter *int32) {
		kept := slices.DeleteFunc(slices.Clone(*list), func(uid types.UID) bool { return !held.Has(uid) })
		*counter += int32(len(*list) - len(kept))
		*list = kept
	}
	settle(&uncounted.Succeeded, &status.Succeeded)
	settle(&uncounted.Failed, &status.Failed)
	for _, pod := range t.due(status) {
		if len(release) >= workload.MaxBurst {
			break
		}
		release = append(release, pod)
		switch {
		case pod.Status.Phase == v1.PodSucceeded:
			// An Indexed Job lists indexes, which can be repeated without harm.
			if !indexed(t.job) {
				uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
			}
		case t.countsAsFailure(pod) && (pod.Status.Phase == v1.PodFailed || !hasCondition(status, batchv1.JobSuccessCriteriaMet)):
			uncounted.Failed = append(uncounted.Failed, pod.UID)
		}
	}
	status.UncountedTerminatedPods = &uncounted
	status.Active = int32(len(t.active))
	status.Terminating = new(int32(len(t.stopping)))
	status.Ready = new(int32(0))
	for _, pod := range t.active {
		if workload.Ready(pod) {
			*status.Ready++
		}
	}
	if indexed(t.job) {
		t.recordIndexes(status)
	}
	return release
}

// due are the pods to record now. When the outcome is decided, that is all of them, as they are about to be stopped.
func (t *jobState) due(status *batchv1.JobStatus) []*v1.Pod {
	if decided(status) {
		return slices.DeleteFunc(slices.Clone(t.pods), func(pod *v1.Pod) bool { return !tracked(pod) || t.listed.Has(pod.UID) })
	}
	// The last pod of an open index holds its number of failures, and must stay until a successor has taken that over.
	histories := t.histories()
	return slices.DeleteFunc(slices.Clone(t.ended), func(pod *v1.Pod) bool { return histories[indexOf(t.job, pod)].failure == pod })
}

func (t *jobState) recordIndexes(status *batchv1.JobStatus) {
	status.CompletedIndexes = t.completed.String()
	// The API lets the count fall only while the Job can be resized.
	if count := int32(t.succeeded); count > status.Succeeded || *t.job.Spec.Completions == *t.job.Spec.Parallelism {
		status.Succeeded = count
	}
	if t.job.Spec.BackoffLimitPerIndex != nil {
		status.FailedIndexes = new(t.failedIndexes.String())
	}
}
