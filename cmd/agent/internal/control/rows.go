package control

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"berth/internal/cgroup"
	"berth/internal/podspec"
)

// rows reads the usage figures from the cgroups, now. A pod that cannot be inspected shows none.
func (s Server) rows(ctx context.Context) []PodRow {
	pods := s.Store.Pods()
	rows := make([]PodRow, len(pods))
	var readers errgroup.Group
	readers.SetLimit(8)
	for i, pod := range pods {
		readers.Go(func() error {
			rows[i] = describe(pod)
			observed, _ := s.inspect(ctx, pod.UID)
			for _, c := range observed.Containers {
				if usage, err := cgroup.UsageOf(c.PID); err == nil {
					rows[i].CPU, rows[i].Memory = rows[i].CPU+usage.CPU, rows[i].Memory+usage.Memory
				}
			}
			return nil
		})
	}
	_ = readers.Wait()
	return rows
}

func describe(pod *v1.Pod) PodRow {
	row := PodRow{Namespace: pod.Namespace, Name: pod.Name, IP: pod.Status.PodIP, Started: pod.CreationTimestamp.Time, Why: why(pod)}
	for i, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		row.Restarts += c.RestartCount
		if i >= len(pod.Spec.InitContainers) || podspec.IsSidecar(&pod.Spec.InitContainers[i]) {
			if row.Containers++; c.Ready {
				row.Ready++
			}
		}
	}
	row.State = cmp.Or(pod.Status.Reason, firstWait(pod).Reason, string(pod.Status.Phase))
	return row
}

func firstWait(pod *v1.Pod) v1.ContainerStateWaiting {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil && pod.Status.Phase != v1.PodFailed {
			return *c.State.Waiting
		}
	}
	return v1.ContainerStateWaiting{}
}

// why is one line on what keeps a pod from being ready, or "".
func why(pod *v1.Pod) string {
	reasons := []string{pod.Status.Message, firstWait(pod).Message}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodReady {
			reasons = append(reasons, condition.Message, condition.Reason)
		}
	}
	// A registry's answer may hold anything, and this goes to a terminal.
	return strings.Join(strings.FieldsFunc(cmp.Or(reasons...), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
