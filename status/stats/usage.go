package stats

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/usage"
)

// Usage is for kubectl top and the autoscaler.
func (c *Collector) Usage(ctx context.Context) (usage.Report, error) {
	measured, err := c.measureRates(ctx)
	if err != nil {
		return usage.Report{}, err
	}
	return measured.usage()
}

func (r rated) usage() (usage.Report, error) {
	nanoCores, known := r.nodeRate()
	if !known {
		return usage.Report{}, errors.New("the agent cannot read /proc/stat or /proc/meminfo")
	}
	report := usage.Report{
		Time:   r.time,
		Window: r.window(),
		Node:   usage.Usage{NanoCores: nanoCores, MemoryBytes: r.node.memory.WorkingSet},
		Pods:   map[types.UID]usage.Pod{},
	}
	for _, pod := range r.pods {
		// A part of a pod would pass for a pod with little to do.
		if !pod.whole {
			continue
		}
		used := usage.Pod{Containers: map[string]usage.Usage{}}
		for _, container := range pod.containers {
			nanoCores, window := r.containerRate(container)
			used.Containers[container.Labels.Name] = usage.Usage{NanoCores: nanoCores, MemoryBytes: container.Memory.WorkingSet}
			used.Window = max(used.Window, window)
		}
		report.Pods[pod.UID] = used
	}
	return report, nil
}
