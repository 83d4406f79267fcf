package stats

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// podLink is the interface that a pod's network gives it.
const podLink = "eth0"

// Summary is the answer of /stats/summary. It leaves out what it cannot read.
func (c *Collector) Summary(ctx context.Context, onlyCPUAndMemory bool) (statsapi.Summary, error) {
	measured, err := c.measureRates(ctx)
	if err != nil {
		return statsapi.Summary{}, err
	}
	summary := measured.summary(c.options.Node)
	if !onlyCPUAndMemory {
		measured.addNetworkAndProcesses(&summary)
		c.addFiles(ctx, measured.sample, &summary)
	}
	return summary, nil
}

func count(number int64) *uint64 { return new(uint64(max(number, 0))) }

// summary has the pods and their containers in the order of the sample.
func (r rated) summary(node string) statsapi.Summary {
	now := metav1.NewTime(r.time)
	cpuStats := func(stats cgroup.CPUStats, nanoCores int64) *statsapi.CPUStats {
		return &statsapi.CPUStats{Time: now, UsageCoreNanoSeconds: count(int64(stats.Total)), UsageNanoCores: count(nanoCores)}
	}
	summary := statsapi.Summary{Node: statsapi.NodeStats{NodeName: node}, Pods: []statsapi.PodStats{}}
	if nanoCores, known := r.nodeRate(); known {
		summary.Node.StartTime = metav1.NewTime(r.node.booted)
		summary.Node.CPU = cpuStats(r.node.cpu, nanoCores)
		summary.Node.Memory, summary.Node.Swap = memoryStats(r.node.memory, now)
		summary.Node.Memory.PageFaults, summary.Node.Memory.MajorPageFaults = nil, nil
	}
	for _, pod := range r.pods {
		stats := statsapi.PodStats{
			PodRef:    statsapi.PodReference{Namespace: pod.Namespace, Name: pod.name, UID: string(pod.UID)},
			StartTime: metav1.NewTime(pod.started),
		}
		var total int64
		for _, container := range pod.containers {
			nanoCores, _ := r.containerRate(container)
			total += nanoCores
			one := statsapi.ContainerStats{Name: container.Labels.Name, StartTime: metav1.NewTime(container.StartedAt), CPU: cpuStats(container.CPU, nanoCores)}
			one.Memory, one.Swap = memoryStats(container.Memory, now)
			stats.Containers = append(stats.Containers, one)
		}
		stats.CPU = cpuStats(pod.total.CPU, total)
		stats.Memory, stats.Swap = memoryStats(pod.total.Memory, now)
		summary.Pods = append(summary.Pods, stats)
	}
	return summary
}

func memoryStats(memory cgroup.MemoryStats, now metav1.Time) (*statsapi.MemoryStats, *statsapi.SwapStats) {
	stats := &statsapi.MemoryStats{
		Time:            now,
		UsageBytes:      count(memory.Usage),
		WorkingSetBytes: count(memory.WorkingSet),
		RSSBytes:        count(memory.RSS),
		PageFaults:      count(memory.PageFaults),
		MajorPageFaults: count(memory.MajorFaults),
	}
	if memory.Limit > 0 {
		stats.AvailableBytes = count(memory.Limit - memory.WorkingSet)
	}
	return stats, &statsapi.SwapStats{Time: now, SwapUsageBytes: count(memory.Swap)}
}

func (s sample) addNetworkAndProcesses(summary *statsapi.Summary) {
	now := metav1.NewTime(s.time)
	summary.Node.Network = networkStats(nodeLinks(), defaultLink(), now)
	if limit, used, err := processIDs(); err == nil {
		summary.Node.Rlimit = &statsapi.RlimitStats{Time: now, MaxPID: &limit, NumOfRunningProcesses: &used}
	}
	for i, pod := range s.pods {
		var processes int64
		for _, container := range pod.containers {
			processes += container.Processes
		}
		summary.Pods[i].ProcessStats = &statsapi.ProcessStats{ProcessCount: count(processes)}
		summary.Pods[i].Network = networkStats(pod.links, podLink, now)
	}
}

func networkStats(links []link, main string, now metav1.Time) *statsapi.NetworkStats {
	if len(links) == 0 {
		return nil
	}
	stats := &statsapi.NetworkStats{Time: now}
	for _, one := range links {
		counted := statsapi.InterfaceStats{Name: one.Name, RxBytes: &one.RxBytes, RxErrors: &one.RxErrors, TxBytes: &one.TxBytes, TxErrors: &one.TxErrors}
		stats.Interfaces = append(stats.Interfaces, counted)
		if one.Name == main {
			stats.InterfaceStats = counted
		}
	}
	return stats
}

func (c *Collector) addFiles(ctx context.Context, measured sample, summary *statsapi.Summary) {
	nodeDisk := fileSystem(c.options.Layout.Root)
	summary.Node.Fs = nodeDisk
	imageDisk := c.imageFileSystem(ctx)
	if imageDisk != nil {
		summary.Node.Runtime = &statsapi.RuntimeStats{ImageFs: imageDisk, ContainerFs: imageDisk}
	}
	persistent := c.persistentVolumeStats()
	allFiles := c.filesOf(ctx, measured.pods)
	for i, pod := range measured.pods {
		files, stats := allFiles[pod.UID], &summary.Pods[i]
		stats.EphemeralStorage = partOf(nodeDisk, files.total, files.time)
		stats.VolumeStats = slices.Concat(c.emptyDirStats(pod.Pod, files, nodeDisk), persistent[pod.UID])
		for j, container := range pod.containers {
			// Docker keeps the logs in a folder of its own.
			if c.options.Runtime.Name() != runtime.Docker {
				stats.Containers[j].Logs = partOf(nodeDisk, files.logs[container.Labels.Name], files.time)
			}
			if layer, counted := files.layers[container.ID]; counted {
				stats.Containers[j].Rootfs = partOf(imageDisk, layer, files.time)
			}
		}
	}
}

func (c *Collector) imageFileSystem(ctx context.Context) *statsapi.FsStats {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	folder, err := c.options.Runtime.ImageDir(ctx)
	if err != nil {
		return nil
	}
	return fileSystem(folder)
}
