package jobs

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/backoff"
	"berth/internal/controller/workload"
)

// retryAfter is when a failed pod may be replaced. A pod that someone has deleted is no reason to wait.
func retryAfter(last *v1.Pod, failures int) time.Time {
	if last == nil || last.DeletionTimestamp != nil {
		return time.Time{}
	}
	return endOf(last).Add(backoff.Policy{Start: 10 * time.Second, Max: 6 * time.Minute}.Delay(failures))
}

// nextTry is when the whole Job may have new pods, by its failures since the last success.
func (t *jobState) nextTry() time.Time {
	if t.job.Spec.BackoffLimitPerIndex != nil {
		return time.Time{}
	}
	var success time.Time
	for _, pod := range t.pods {
		if pod.Status.Phase == v1.PodSucceeded && endOf(pod).After(success) {
			success = endOf(pod)
		}
	}
	var last *v1.Pod
	failures := 0
	for _, pod := range t.pods {
		if pod.Status.Phase == v1.PodFailed && pod.DeletionTimestamp == nil && !endOf(pod).Before(success) {
			failures++
			if last == nil || endOf(pod).After(endOf(last)) {
				last = pod
			}
		}
	}
	return retryAfter(last, failures)
}

// rejection is zero unless the Job's newest pod was refused by its node.
func (t *jobState) rejection() workload.Hold {
	if len(t.pods) == 0 {
		return workload.Hold{}
	}
	newest := slices.MaxFunc(t.pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if !workload.Rejected(newest) {
		return workload.Hold{}
	}
	return workload.RejectionOf(newest)
}

// history is that of one index.
type history struct {
	attempts
	// failure is the last pod, if that has failed.
	failure *v1.Pod
}

// histories has the open indexes of a Job with backoffLimitPerIndex.
func (t *jobState) histories() map[int]history {
	if t.job.Spec.BackoffLimitPerIndex == nil {
		return nil
	}
	histories := map[int]history{}
	for _, pod := range t.pods {
		index := indexOf(t.job, pod)
		h := history{attempts: attemptsBefore(pod)}
		// A deleted pod without the finalizer was stopped by the Job itself, or has a successor.
		if t.hasEnded(pod) && (tracked(pod) || pod.DeletionTimestamp == nil) {
			h.failure = pod
			if t.countsAsFailure(pod) {
				h.counted++
			} else {
				h.ignored++
			}
		}
		if known := histories[index]; t.open(index) && (h.total() > known.total() || h.total() == known.total() && h.failure == nil) {
			histories[index] = h
		}
	}
	return histories
}
