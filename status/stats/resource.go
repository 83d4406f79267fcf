package stats

import (
	"context"
	"time"

	"berth/internal/agent/host/cgroup"
)

// Resource is the answer of /metrics/resource, which metrics-server reads.
func (c *Collector) Resource(ctx context.Context) (*Series, error) {
	measured, err := c.measure(ctx)
	if err != nil {
		return nil, err
	}
	return measured.resourceSeries(), nil
}

func (s sample) resourceSeries() *Series {
	series := newSeries(s.time)
	add := func(subject string, of labels, cpu time.Duration, memory cgroup.MemoryStats) {
		series.counter(subject+"_cpu_usage_seconds_total", "CPU time of the "+subject+".", of, cpu.Seconds())
		series.gauge(subject+"_memory_working_set_bytes", "Memory of the "+subject+" that is not easy to free.", of, float64(memory.WorkingSet))
		series.gauge(subject+"_swap_usage_bytes", "Swap that the "+subject+" uses.", of, float64(memory.Swap))
	}
	if s.node.cpu.Total > 0 {
		add("node", "", s.node.cpu.Total, s.node.memory)
	}
	for _, pod := range s.newestByName() {
		add("pod", pod.labelsAfter(""), pod.total.CPU.Total, pod.total.Memory)
		for _, container := range pod.containers {
			of := pod.labelsAfter(labels("").with("container", container.Labels.Name))
			add("container", of, container.CPU.Total, container.Memory)
			series.gauge("container_start_time_seconds", "When the container started.", of, unixSeconds(container.StartedAt))
		}
	}
	series.gauge("resource_scrape_error", "1 if something that runs could not be measured.", "", oneIf(s.incomplete))
	return series
}

func (p podSample) labelsAfter(first labels) labels {
	return first.with("namespace", p.Namespace).with("pod", p.name)
}
