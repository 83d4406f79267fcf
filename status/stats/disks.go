package stats

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"berth/internal/agent/host/diskusage"
	"berth/internal/agent/host/pressure"
)

const (
	// walkEvery is how long a count of a pod's files is used, as making one can take long. It is the kubelet's period.
	walkEvery = time.Minute
	// layersTimeout is for all calls to the runtime of one summary.
	layersTimeout = 20 * time.Second
)

// podFiles is what a pod holds of the node's disks.
type podFiles struct {
	time time.Time
	// layers are by the container's ID, logs by its name, and emptyDirs by the volume's.
	layers, logs, emptyDirs map[string]diskusage.Usage
	total                   diskusage.Usage
}

// diskCache has a lock of its own, so that a walk delays no caller who wants only CPU and memory.
type diskCache struct {
	mu   sync.Mutex
	pods map[types.UID]podFiles
}

func (c *Collector) filesOf(ctx context.Context, pods []podSample) map[types.UID]podFiles {
	c.disks.mu.Lock()
	defer c.disks.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, layersTimeout)
	defer cancel()
	current := map[types.UID]podFiles{}
	for _, pod := range pods {
		files := c.disks.pods[pod.UID]
		if !files.covers(pod) {
			files = c.walk(ctx, pod)
		}
		current[pod.UID] = files
	}
	c.disks.pods = current
	return current
}

func (f podFiles) covers(pod podSample) bool {
	for _, container := range pod.containers {
		if _, measured := f.layers[container.ID]; !measured {
			return false
		}
	}
	return time.Since(f.time) < walkEvery
}

// walk counts what the limits on ephemeral storage count.
func (c *Collector) walk(ctx context.Context, pod podSample) podFiles {
	var counter diskusage.Counter
	folder := c.options.Layout.Of(pod.UID)
	files := podFiles{time: time.Now(), layers: map[string]diskusage.Usage{}, logs: map[string]diskusage.Usage{}, emptyDirs: map[string]diskusage.Usage{}}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.Medium != v1.StorageMediumMemory {
			files.emptyDirs[volume.Name] = counter.Measure(folder.VolumeDir(volume.Name))
			files.total = files.total.Plus(files.emptyDirs[volume.Name])
		}
	}
	logs := folder.LogsDir()
	for _, container := range pod.containers {
		name := container.Labels.Name
		// A container that an earlier release has started has its log in the pod's folder.
		files.logs[name] = counter.Measure(folder.ContainerDir(name))
		if logs != "" {
			files.logs[name] = files.logs[name].Plus(counter.Measure(filepath.Join(logs, name)))
		}
		if written, err := c.options.Runtime.Written(ctx, container.ID); err == nil {
			files.layers[container.ID] = written.Plus(counter.Measure(folder.ImageVolumesDir(name)))
		}
		files.total = files.total.Plus(files.logs[name]).Plus(files.layers[container.ID])
	}
	return files
}

// fileSystem is nil if it cannot be measured.
func fileSystem(path string) *statsapi.FsStats {
	bytes, inodes, err := pressure.MeasureDisk(path)
	if err != nil {
		return nil
	}
	return &statsapi.FsStats{
		Time:           metav1.Now(),
		CapacityBytes:  count(bytes.Capacity),
		AvailableBytes: count(bytes.Available),
		UsedBytes:      count(bytes.Capacity - bytes.Available),
		Inodes:         count(inodes.Capacity),
		InodesFree:     count(inodes.Available),
		InodesUsed:     count(inodes.Capacity - inodes.Available),
	}
}

// partOf describes files by their own size, and the capacity of the file system that holds them.
func partOf(disk *statsapi.FsStats, used diskusage.Usage, at time.Time) *statsapi.FsStats {
	var part statsapi.FsStats
	if disk != nil {
		part = *disk
	}
	part.Time = metav1.NewTime(at)
	part.UsedBytes, part.InodesUsed = count(used.Bytes), count(used.Inodes)
	return &part
}

// emptyDirStats reads the volumes in memory anew, as that takes no walk.
func (c *Collector) emptyDirStats(pod *v1.Pod, files podFiles, nodeDisk *statsapi.FsStats) (volumes []statsapi.VolumeStats) {
	for _, volume := range pod.Spec.Volumes {
		if used, onDisk := files.emptyDirs[volume.Name]; onDisk {
			volumes = append(volumes, statsapi.VolumeStats{Name: volume.Name, FsStats: *partOf(nodeDisk, used, files.time)})
		} else if held, size := c.options.Layout.Of(pod.UID).MemoryUsage(&v1.PodSpec{Volumes: []v1.Volume{volume}}); size > 0 {
			volumes = append(volumes, statsapi.VolumeStats{Name: volume.Name, FsStats: statsapi.FsStats{
				Time: metav1.Now(), CapacityBytes: count(size), UsedBytes: count(held), AvailableBytes: count(size - held),
			}})
		}
	}
	return volumes
}
