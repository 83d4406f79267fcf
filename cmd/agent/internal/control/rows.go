package control

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"berth/cmd/agent/internal/access"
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
			observed, _ := s.Inspect(ctx, pod.UID)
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
	row := PodRow{Namespace: pod.Namespace, Name: pod.Name, IP: pod.Status.PodIP, Started: pod.CreationTimestamp.Time, Why: access.Why(pod)}
	for i, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		row.Restarts += c.RestartCount
		if i >= len(pod.Spec.InitContainers) || podspec.IsSidecar(&pod.Spec.InitContainers[i]) {
			if row.Containers++; c.Ready {
				row.Ready++
			}
		}
	}
	row.State = cmp.Or(pod.Status.Reason, access.FirstWait(pod).Reason, string(pod.Status.Phase))
	return row
}
