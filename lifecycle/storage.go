package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/podfs"
	"berth/internal/podspec"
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

func (g *guard) diskUsage(ctx context.Context, pod *v1.Pod) diskUsage {
	folder, usage := g.Layout.Of(pod.UID), diskUsage{volumes: g.volumeUsage(pod), containers: map[string]int64{}}
	for container := range podspec.Containers(&pod.Spec) {
		usage.containers[container.Name] = podfs.DiskUsage(folder.ContainerDir(container.Name))
	}
	for _, c := range g.containers(ctx, pod.UID) {
		if written, err := g.Runtime.WrittenBytes(ctx, c.ID); err == nil && c.State == runtime.Running {
			usage.containers[c.Labels.Name] += written
		}
	}
	return usage
}

func (g *guard) volumeUsage(pod *v1.Pod) map[string]int64 {
	usage := map[string]int64{}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil {
			usage[volume.Name] = podfs.DiskUsage(g.Layout.Of(pod.UID).VolumeDir(volume.Name))
		}
	}
	return usage
}

// enforceLimits evicts the pods that store more than their own limits allow. Pods without such limits cost nothing.
func (g *guard) enforceLimits(ctx context.Context) {
	for _, pod := range g.active() {
		var usage diskUsage
		switch containers, volumes := storageLimits(&pod.Spec); {
		case podspec.Priority(&pod.Spec) >= podspec.CriticalPriority:
		case containers:
			usage = g.diskUsage(ctx, pod)
		case volumes:
			usage.volumes = g.volumeUsage(pod)
		}
		if why := usage.excess(&pod.Spec); why != "" {
			g.evict(pod, why)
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

func bytesText(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
