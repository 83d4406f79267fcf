package jobs

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/controller/workload"
)

// missingPod is a pod to create.
type missingPod struct {
	index  int
	before attempts
}

// wanted is how many pods an undecided Job should have active.
func (t *jobState) wanted() int {
	switch spec := &t.job.Spec; {
	case *spec.Suspend:
		return 0
	case spec.Completions != nil:
		return max(0, min(int(*spec.Parallelism), completions(t.job)-t.succeeded-t.failedIndexes.count()))
	case t.succeeded > 0:
		// A pod of a work queue succeeds when the queue is empty. The others finish what they have.
		return min(int(*spec.Parallelism), len(t.active))
	default:
		return int(*spec.Parallelism)
	}
}

// choose splits the active pods. Those that have come furthest stay.
func (t *jobState) choose() (kept, surplus []*v1.Pod) {
	progress := func(pod *v1.Pod) int {
		return slices.Index([]bool{tracked(pod), pod.Spec.NodeName != "", pod.Status.Phase == v1.PodRunning, workload.Ready(pod), false}, false)
	}
	taken := sets.New[int]()
	wanted := t.wanted()
	for _, pod := range slices.SortedStableFunc(slices.Values(t.active), func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(progress(b), progress(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	}) {
		if index := indexOf(t.job, pod); len(kept) < wanted && (!indexed(t.job) || t.open(index) && !taken.Has(index)) {
			taken.Insert(index)
			kept = append(kept, pod)
		} else {
			surplus = append(surplus, pod)
		}
	}
	return kept, surplus
}

// missingPods returns the pods to create now, and when one that has to wait is due.
func (t *jobState) missingPods(now time.Time) (missingPods []missingPod, due time.Time) {
	present := t.active
	if workload.WaitsForEnd(t.job) {
		present = slices.Concat(t.active, t.stopping)
	}
	missing := min(t.wanted()-len(present), workload.MaxBurst)
	if missing <= 0 {
		return nil, time.Time{}
	}
	due = t.nextTry()
	if now.Before(due) {
		return nil, due
	}
	if !indexed(t.job) {
		return slices.Repeat([]missingPod{{index: noIndex}}, missing), time.Time{}
	}
	taken := make([]int, len(present))
	for i, pod := range present {
		taken[i] = indexOf(t.job, pod)
	}
	closed := slices.Concat(t.completed, t.failedIndexes).with(taken...)
	histories := t.histories()
	due = time.Time{}
	for index := closed.skip(0); index < completions(t.job) && len(missingPods) < missing; index = closed.skip(index + 1) {
		h := histories[index]
		if retry := retryAfter(h.failure, h.total()); !now.Before(retry) {
			missingPods = append(missingPods, missingPod{index, h.attempts})
		} else if due.IsZero() || retry.Before(due) {
			due = retry
		}
	}
	return missingPods, due
}
