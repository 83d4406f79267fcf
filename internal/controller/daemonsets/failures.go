package daemonsets

import (
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/internal/controller/workload"
)

// failuresAnnotation is how many pods in a row ended on the node before this one. It carries the back-off across a restart.
const failuresAnnotation = "io.berth.earlier-failures"

const maxBackOff = 15 * time.Minute

// afterFailures says how many pods of a template have ended in a row on one node, and when the next is due.
// The delay runs from a pod's creation, so one that has worked for a while is replaced at once.
func afterFailures(finished []*v1.Pod, hash string, now time.Time) (failures int, due time.Time) {
	for _, pod := range finished {
		earlier, _ := strconv.Atoi(pod.Annotations[failuresAnnotation])
		if pod.Labels[hashLabel] == hash && now.Sub(pod.CreationTimestamp.Time) < 2*maxBackOff && earlier >= failures {
			failures = earlier + 1
			due = pod.CreationTimestamp.Add(backoff.Policy{Start: time.Second, Max: maxBackOff}.Delay(earlier))
			if podspec.IsRefusal(pod.Status.Reason) {
				due = pod.CreationTimestamp.Add(workload.UnsupportedRetry)
			}
		}
	}
	return failures, due
}
