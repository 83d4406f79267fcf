package kubeletapi

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/prometheus/procfs"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/host/pressure"
	"berth/runtime"
)

// serveStats measures when asked, and leaves out what it cannot read. It has no rates, which need earlier samples.
func (s Server) serveStats(w http.ResponseWriter, r *http.Request) {
	summary := stats.Summary{Node: s.nodeStats(), Pods: []stats.PodStats{}}
	volumes := s.volumeStats()
	for _, pod := range s.Store.Pods() {
		if observed, err := s.Inspect(r.Context(), pod.UID); err == nil && observed.AnyRunning() {
			measured := podStats(pod, observed)
			measured.VolumeStats = volumes[pod.UID]
			summary.Pods = append(summary.Pods, measured)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	// A client that has gone cannot be told.
	_ = json.NewEncoder(w).Encode(summary)
}

func usageStats(usage cgroup.Usage) (*stats.CPUStats, *stats.MemoryStats) {
	now := metav1.Now()
	return &stats.CPUStats{Time: now, UsageCoreNanoSeconds: new(uint64(usage.CPU))}, &stats.MemoryStats{Time: now, WorkingSetBytes: new(uint64(usage.Memory))}
}

func podStats(pod *v1.Pod, observed runtime.Pod) stats.PodStats {
	result := stats.PodStats{PodRef: stats.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}}
	var total cgroup.Usage
	for _, c := range observed.Containers {
		result.StartTime = metav1.NewTime(c.Labels.Pod.Started)
		if usage, err := cgroup.UsageOf(c.PID); err == nil {
			container := stats.ContainerStats{Name: c.Labels.Name, StartTime: metav1.NewTime(c.StartedAt)}
			container.CPU, container.Memory = usageStats(usage)
			result.Containers = append(result.Containers, container)
			total = cgroup.Usage{CPU: total.CPU + usage.CPU, Memory: total.Memory + usage.Memory}
		}
	}
	result.CPU, result.Memory = usageStats(total)
	return result
}

func (s Server) nodeStats() stats.NodeStats {
	node := stats.NodeStats{NodeName: s.Node}
	now := metav1.Now()
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if kernel, err := proc.Stat(); err == nil {
			cpu := kernel.CPUTotal
			busySeconds := cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
			node.StartTime = metav1.Unix(int64(kernel.BootTime), 0)
			node.CPU = &stats.CPUStats{Time: now, UsageCoreNanoSeconds: new(uint64(busySeconds * float64(time.Second)))}
		}
	}
	levels, _ := pressure.Measure(s.Root, "")
	if memory, measured := levels[pressure.Memory]; measured {
		node.Memory = &stats.MemoryStats{
			Time:            now,
			AvailableBytes:  new(uint64(memory.Available)),
			WorkingSetBytes: new(uint64(memory.Capacity - memory.Available)),
		}
	}
	if disk, measured := levels[pressure.NodeBytes]; measured {
		node.Fs = &stats.FsStats{Time: now, AvailableBytes: new(uint64(disk.Available)), CapacityBytes: new(uint64(disk.Capacity))}
	}
	return node
}
