package jobs

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/controller/workload"
)

// jobState is where a Job stands, by its status and its pods together.
type jobState struct {
	job  *batchv1.Job
	pods []*v1.Pod

	active, stopping []*v1.Pod
	// ended are the tracked pods that have succeeded or count as failed, and that the status does not list yet.
	ended []*v1.Pod
	// listed are the UIDs in the status that wait to be counted.
	listed sets.Set[types.UID]

	// succeeded and failed include what the status has yet to count.
	succeeded, failed        int
	completed, failedIndexes indexes
	// fatal is why podFailurePolicy fails the Job, or "".
	fatal string
}

func newJobState(job *batchv1.Job, pods []*v1.Pod) *jobState {
	uncounted := ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	t := &jobState{
		job:       job,
		pods:      pods,
		listed:    sets.New(slices.Concat(uncounted.Succeeded, uncounted.Failed)...),
		succeeded: int(job.Status.Succeeded) + len(uncounted.Succeeded),
		failed:    int(job.Status.Failed) + len(uncounted.Failed),
	}
	for _, pod := range pods {
		if workload.Active(pod) {
			t.active = append(t.active, pod)
			continue
		}
		if workload.Stopping(pod) {
			t.stopping = append(t.stopping, pod)
		}
		if tracked(pod) && !t.listed.Has(pod.UID) && t.hasEnded(pod) {
			t.ended = append(t.ended, pod)
		}
	}
	for _, pod := range t.ended {
		if pod.Status.Phase == v1.PodSucceeded {
			t.succeeded++
			continue
		}
		if t.countsAsFailure(pod) {
			t.failed++
		}
		if action, why := matchFailurePolicy(job.Spec.PodFailurePolicy, pod); action == batchv1.PodFailurePolicyActionFailJob {
			t.fatal = cmp.Or(t.fatal, why)
		}
	}
	if indexed(job) {
		t.countIndexes()
	}
	return t
}

// hasEnded reports whether a pod can be judged.
func (t *jobState) hasEnded(pod *v1.Pod) bool {
	if workload.Stopping(pod) {
		return !workload.WaitsForEnd(t.job)
	}
	return !workload.Active(pod)
}

// countsAsFailure is for a pod that has not succeeded.
func (t *jobState) countsAsFailure(pod *v1.Pod) bool {
	action, _ := matchFailurePolicy(t.job.Spec.PodFailurePolicy, pod)
	return action != batchv1.PodFailurePolicyActionIgnore && (!indexed(t.job) || indexOf(t.job, pod) != noIndex)
}

// countIndexes keeps the two sets apart: an index stays as it first ended.
func (t *jobState) countIndexes() {
	t.completed = parseIndexes(t.job.Status.CompletedIndexes, completions(t.job))
	t.failedIndexes = parseIndexes(ptr.Deref(t.job.Status.FailedIndexes, ""), completions(t.job))
	var completed, failedIndexes []int
	for _, pod := range t.ended {
		if index := indexOf(t.job, pod); t.open(index) && pod.Status.Phase == v1.PodSucceeded {
			completed = append(completed, index)
		}
	}
	t.completed = t.completed.with(completed...)
	for _, pod := range t.ended {
		if index, limit := indexOf(t.job, pod), t.job.Spec.BackoffLimitPerIndex; t.open(index) && limit != nil {
			action, _ := matchFailurePolicy(t.job.Spec.PodFailurePolicy, pod)
			if action == batchv1.PodFailurePolicyActionFailIndex || t.countsAsFailure(pod) && attemptsBefore(pod).counted >= int(*limit) {
				failedIndexes = append(failedIndexes, index)
			}
		}
	}
	t.failedIndexes = t.failedIndexes.with(failedIndexes...)
	t.succeeded = t.completed.count()
}

// open reports whether an index still needs a pod to succeed.
func (t *jobState) open(index int) bool {
	return index != noIndex && !t.completed.has(index) && !t.failedIndexes.has(index)
}
