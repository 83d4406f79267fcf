package replicasets

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/backoff"
	"berth/internal/controller/workload"
)

const (
	// rejectionWindow is how long a pod that its node refused slows down the making of more.
	rejectionWindow = 30 * time.Minute
	// maxRejectedRound is the most refused pods that count as one round. Only so many finished pods are kept, and a huge set must slow down too.
	maxRejectedRound = 100
)

// rejections are what follows from the pods that nodes have refused. Those would otherwise be replaced without end.
type rejections struct {
	workload.Hold
	// retry is when to make pods again.
	retry time.Time
	// superseded pods go at the next try, as newer ones say the same.
	superseded []*v1.Pod
}

func rejectionsOf(template *v1.PodTemplateSpec, pods []*v1.Pod, missing int, now time.Time) rejections {
	rejected := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !workload.Rejected(pod) })
	slices.SortStableFunc(rejected, func(a, b *v1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	recent := slices.IndexFunc(rejected, func(pod *v1.Pod) bool { return now.Sub(pod.CreationTimestamp.Time) >= rejectionWindow })
	if recent < 0 {
		recent = len(rejected)
	}
	round := min(missing, maxRejectedRound)
	// The first replacement of each is immediate, as another node may take it.
	if recent <= round {
		return rejections{superseded: rejected[recent:]}
	}
	newest := rejected[0]
	if workload.StillUnsupported(newest, template) {
		return rejections{workload.RejectionOf(newest), newest.CreationTimestamp.Add(workload.UnsupportedRetry), rejected[round:]}
	}
	delay := backoff.Policy{Start: 2 * time.Second, Max: 5 * time.Minute}.Delay((recent - 1) / round)
	return rejections{workload.RejectionOf(newest), newest.CreationTimestamp.Add(delay), rejected[recent:]}
}
