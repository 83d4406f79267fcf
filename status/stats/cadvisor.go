package stats

import (
	"cmp"
	"context"
	"maps"
	goruntime "runtime"
	"slices"
	"time"

	"berth/internal/agent/host/cgroup"
)

// CAdvisor is the answer of /metrics/cadvisor: those of cAdvisor's series that dashboards and alerts commonly use.
func (c *Collector) CAdvisor(ctx context.Context) (*Series, error) {
	measured, err := c.measure(ctx)
	if err != nil {
		return nil, err
	}
	series := measured.cAdvisorSeries()
	node := cgroupLabels("", "/", "", "")
	addLinks(series, node, nodeLinks())
	if disk := fileSystem(c.options.Layout.Root); disk != nil {
		series.gauge("container_fs_limit_bytes", "Size of the file system of the agent's root folder.", node, float64(*disk.CapacityBytes))
		series.gauge("container_fs_usage_bytes", "What is not available of that file system.", node, float64(*disk.UsedBytes))
	}
	return series, nil
}

// cgroupLabels has no container, image and name for a whole pod or the node. Queries tell those from containers by that.
func cgroupLabels(container, id, image, name string) labels {
	return labels("").with("container", container).with("id", id).with("image", image).with("name", name)
}

func (s sample) cAdvisorSeries() *Series {
	// Without timestamps, Prometheus ends a container's series at the first scrape that lacks them.
	series := newSeries(time.Time{})
	if s.node.cpu.Total > 0 {
		series.gauge("machine_cpu_cores", "Logical processors.", "", float64(goruntime.NumCPU()))
		series.gauge("machine_memory_bytes", "Memory of the machine.", "", float64(s.node.memory.Limit))
		node := cgroupLabels("", "/", "", "")
		addTotals(series, node, s.node.cpu, s.node.memory)
		addDetails(series, node, s.node.cpu, s.node.memory)
	}
	for _, pod := range s.pods {
		whole := pod.labelsAfter(cgroupLabels("", cmp.Or(pod.cgroupPath, "/pod"+string(pod.UID)), "", ""))
		addTotals(series, whole, pod.total.CPU, pod.total.Memory)
		addLinks(series, whole, pod.links)
		for _, container := range pod.containers {
			of := pod.labelsAfter(cgroupLabels(container.Labels.Name, container.group.Path(), container.Labels.Image, container.ID))
			addTotals(series, of, container.CPU, container.Memory)
			addDetails(series, of, container.CPU, container.Memory)
			addContainer(series, of, container)
			series.gauge("container_last_seen", "When the container was measured.", of, float64(s.time.Unix()))
		}
	}
	series.gauge("container_scrape_error", "1 if something that runs could not be measured.", "", oneIf(s.incomplete))
	return series
}

// addTotals has what a pod has too.
func addTotals(series *Series, of labels, cpu cgroup.CPUStats, memory cgroup.MemoryStats) {
	series.counter("container_cpu_usage_seconds_total", "CPU time.", of.with("cpu", "total"), cpu.Total.Seconds())
	series.gauge("container_memory_usage_bytes", "Memory, with all of the file cache.", of, float64(memory.Usage))
	series.gauge("container_memory_working_set_bytes", "Memory that is not easy to free.", of, float64(memory.WorkingSet))
	series.gauge("container_memory_rss", "Bytes of memory that no file backs.", of, float64(memory.RSS))
	series.gauge("container_memory_swap", "Bytes of swap.", of, float64(memory.Swap))
}

// addDetails has what the node has too.
func addDetails(series *Series, of labels, cpu cgroup.CPUStats, memory cgroup.MemoryStats) {
	series.counter("container_cpu_user_seconds_total", "CPU time in programs.", of, cpu.User.Seconds())
	series.counter("container_cpu_system_seconds_total", "CPU time in the kernel.", of, cpu.System.Seconds())
	series.gauge("container_memory_cache", "Bytes of file cache.", of, float64(memory.Cache))
	series.gauge("container_memory_mapped_file", "Bytes of mapped files.", of, float64(memory.Mapped))
	series.gauge("container_spec_memory_limit_bytes", "The memory limit, or 0 for none.", of, float64(memory.Limit))
}

func addContainer(series *Series, of labels, container containerSample) {
	cpu, memory := container.CPU, container.Memory
	series.gauge("container_start_time_seconds", "When the container started.", of, float64(container.StartedAt.Unix()))
	series.gauge("container_processes", "Processes in the container.", of, float64(container.Processes))
	series.gauge("container_threads", "Threads in the container.", of, float64(container.Threads))
	series.counter("container_oom_events_total", "Processes that were killed for lack of memory.", of, float64(memory.OOMKills))
	faults := func(kind string, number int64) {
		series.counter("container_memory_failures_total", "Page faults.", of.with("failure_type", kind).with("scope", "container"), float64(number))
	}
	faults("pgfault", memory.PageFaults)
	faults("pgmajfault", memory.MajorFaults)
	series.gauge("container_spec_cpu_period", "Microseconds in a period of the CPU limit.", of, float64(cpu.Period.Microseconds()))
	if cpu.Quota > 0 {
		series.gauge("container_spec_cpu_quota", "Microseconds of CPU that each period allows.", of, float64(cpu.Quota.Microseconds()))
		series.counter("container_cpu_cfs_periods_total", "Periods in which the container ran.", of, float64(cpu.Periods))
		series.counter("container_cpu_cfs_throttled_periods_total", "Periods in which it reached its limit.", of, float64(cpu.ThrottledPeriods))
		series.counter("container_cpu_cfs_throttled_seconds_total", "Time for which its limit held it back.", of, cpu.Throttled.Seconds())
	}
	for _, numbers := range slices.Sorted(maps.Keys(container.Disks)) {
		disk, on := container.Disks[numbers], of.with("device", deviceName(numbers))
		series.counter("container_fs_reads_total", "Reads from a block device.", on, float64(disk.Reads))
		series.counter("container_fs_writes_total", "Writes to a block device.", on, float64(disk.Writes))
		series.counter("container_fs_reads_bytes_total", "Bytes read from a block device.", on, float64(disk.ReadBytes))
		series.counter("container_fs_writes_bytes_total", "Bytes written to a block device.", on, float64(disk.WrittenBytes))
	}
}

func addLinks(series *Series, of labels, links []link) {
	for _, one := range links {
		on := of.with("interface", one.Name)
		add := func(direction string, bytes, packets, errors, dropped uint64) {
			prefix := "container_network_" + direction
			series.counter(prefix+"_bytes_total", "Bytes in this direction.", on, float64(bytes))
			series.counter(prefix+"_packets_total", "Packets in this direction.", on, float64(packets))
			series.counter(prefix+"_errors_total", "Errors in this direction.", on, float64(errors))
			series.counter(prefix+"_packets_dropped_total", "Dropped packets in this direction.", on, float64(dropped))
		}
		add("receive", one.RxBytes, one.RxPackets, one.RxErrors, one.RxDropped)
		add("transmit", one.TxBytes, one.TxPackets, one.TxErrors, one.TxDropped)
	}
}
