package eviction

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/host/diskusage"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// diskUsage is what a pod stores on the node.
type diskUsage struct {
	volumes, containers map[string]int64
}

func (u diskUsage) total() (bytes int64) {
	for _, parts := range []map[string]int64{u.volumes, u.containers} {
		for _, size := range parts {
			bytes += size
		}
	}
	return bytes
}

// diskUsage measures only the emptyDir volumes, unless the containers are asked for too.
func (m *meter) diskUsage(ctx context.Context, pod *v1.Pod, withContainers bool) diskUsage {
	var counter diskusage.Counter
	folder := m.layout.Of(pod.UID)
	usage := diskUsage{volumes: map[string]int64{}, containers: map[string]int64{}}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil {
			usage.volumes[volume.Name] = counter.Measure(folder.VolumeDir(volume.Name)).Bytes
		}
	}
	if !withContainers {
		return usage
	}
	logs := folder.LogsDir()
	for container := range podspec.Containers(&pod.Spec) {
		usage.containers[container.Name] = counter.Measure(folder.ContainerDir(container.Name)).Bytes + counter.Measure(folder.ImageVolumesDir(container.Name)).Bytes
		if logs != "" {
			usage.containers[container.Name] += counter.Measure(filepath.Join(logs, container.Name)).Bytes
		}
	}
	for _, c := range m.containers(ctx, pod.UID) {
		if c.State != runtime.Running {
			continue
		}
		if written, err := m.runtime.Written(ctx, c.ID); err == nil {
			usage.containers[c.Labels.Name] += written.Bytes
		}
	}
	return usage
}

// enforceStorageLimits evicts the pods that store more than their own limits allow. Pods without such limits cost nothing.
func (m *Manager) enforceStorageLimits(ctx context.Context, pods []Pod, meter *meter) {
	for _, pod := range pods {
		if !pod.Evictable || m.victims[pod.UID] != nil || podspec.Priority(&pod.Desired.Spec) >= podspec.CriticalPriority {
			continue
		}
		spec := &pod.Desired.Spec
		if excess, found := m.memoryVolumeExcess(pod.Desired); found {
			m.evict(pod.Desired, excess, true)
			continue
		}
		onContainers := limitsContainerStorage(spec)
		if !onContainers && !limitsVolumeSize(spec) {
			continue
		}
		if excess, found := meter.diskUsage(ctx, pod.Desired, onContainers).excess(spec); found {
			m.evict(pod.Desired, excess, false)
		}
	}
}

// memoryVolumeExcess is for a pod with several volumes in memory, of which each may be as large as its limit.
func (m *Manager) memoryVolumeExcess(pod *v1.Pod) (message string, found bool) {
	held, largestSize := m.options.Layout.Of(pod.UID).MemoryUsage(&pod.Spec)
	if held == 0 {
		return "", false
	}
	limit := podspec.MemoryVolumeLimit(&pod.Spec)
	// The kernel rounds a volume's size up to a page.
	over := limit + int64(os.Getpagesize())
	// A larger volume was mounted before the limit held for it. The next start of a container shrinks it.
	found = limit > 0 && held >= over && largestSize < over
	return fmt.Sprintf("the emptyDir volumes in memory hold %s, over the pod's memory limit of %s", formatBytes(held), formatBytes(limit)), found
}

func limitsContainerStorage(spec *v1.PodSpec) bool {
	for container := range podspec.Containers(spec) {
		if !container.Resources.Limits.StorageEphemeral().IsZero() {
			return true
		}
	}
	return false
}

func limitsVolumeSize(spec *v1.PodSpec) bool {
	return slices.ContainsFunc(spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil })
}

// excess is pure. It describes the first limit that the usage is over.
func (u diskUsage) excess(spec *v1.PodSpec) (message string, found bool) {
	type limited struct {
		what  string
		used  int64
		limit *resource.Quantity
	}
	var parts []limited
	for _, volume := range spec.Volumes {
		if volume.EmptyDir != nil {
			parts = append(parts, limited{"emptyDir " + volume.Name, u.volumes[volume.Name], volume.EmptyDir.SizeLimit})
		}
	}
	var sum resource.Quantity
	for container := range podspec.Containers(spec) {
		limit := container.Resources.Limits.StorageEphemeral()
		sum.Add(*limit)
		parts = append(parts, limited{"container " + container.Name, u.containers[container.Name], limit})
	}
	parts = append(parts, limited{"the pod's local storage", u.total(), &sum})
	for _, part := range parts {
		if part.limit != nil && !part.limit.IsZero() && part.used > part.limit.Value() {
			return fmt.Sprintf("%s holds %s, over its limit of %s", part.what, formatBytes(part.used), part.limit), true
		}
	}
	return "", false
}
