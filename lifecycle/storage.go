package lifecycle

import (
	"cmp"
	"context"
	"fmt"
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
	folder, usage := m.guard.Layout.Of(pod.UID), diskUsage{volumes: map[string]int64{}, containers: map[string]int64{}}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil {
			usage.volumes[volume.Name] = counter.Measure(folder.VolumeDir(volume.Name)).Bytes
		}
	}
	if !withContainers {
		return usage
	}
	for container := range podspec.Containers(&pod.Spec) {
		usage.containers[container.Name] = counter.Measure(folder.ContainerDir(container.Name)).Bytes + counter.Measure(folder.ImageVolumesDir(container.Name)).Bytes
	}
	for _, c := range m.containers(ctx, pod.UID) {
		if c.State != runtime.Running {
			continue
		}
		if written, err := m.guard.Runtime.Written(ctx, c.ID); err == nil {
			usage.containers[c.Labels.Name] += written.Bytes
		}
	}
	return usage
}

// enforceLimits evicts the pods that store more than their own limits allow. Pods without such limits cost nothing.
func (g *guard) enforceLimits(ctx context.Context, pods inventory, usage *meter) {
	for _, p := range pods.pods {
		if !p.evictable() || g.victims[p.uid] != nil || podspec.Priority(&p.pod.Spec) >= podspec.CriticalPriority {
			continue
		}
		onContainers, onVolumes := storageLimits(&p.pod.Spec)
		if !onContainers && !onVolumes {
			continue
		}
		if why := usage.diskUsage(ctx, p.pod, onContainers).excess(&p.pod.Spec); why != "" {
			g.evict(p.pod, eviction{message: why})
		}
	}
}

func storageLimits(spec *v1.PodSpec) (onContainers, onVolumes bool) {
	for container := range podspec.Containers(spec) {
		onContainers = onContainers || !container.Resources.Limits.StorageEphemeral().IsZero()
	}
	return onContainers, slices.ContainsFunc(spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil })
}

// excess is pure. It names the first limit that the usage is over, or returns "".
func (u diskUsage) excess(spec *v1.PodSpec) string {
	over := func(what string, used int64, limit *resource.Quantity) string {
		if limit == nil || limit.IsZero() || used <= limit.Value() {
			return ""
		}
		return fmt.Sprintf("%s holds %s, over its limit of %s", what, bytesText(used), limit)
	}
	var findings []string
	for _, volume := range spec.Volumes {
		if volume.EmptyDir != nil {
			findings = append(findings, over("emptyDir "+volume.Name, u.volumes[volume.Name], volume.EmptyDir.SizeLimit))
		}
	}
	var sum resource.Quantity
	for container := range podspec.Containers(spec) {
		limit := container.Resources.Limits.StorageEphemeral()
		sum.Add(*limit)
		findings = append(findings, over("container "+container.Name, u.containers[container.Name], limit))
	}
	return cmp.Or(append(findings, over("the pod's local storage", u.total(), &sum))...)
}
