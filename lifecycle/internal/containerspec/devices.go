package containerspec

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"berth/internal/agent/host/cdi"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// DevicesOf picks a container's share of the CDI devices that its pod holds.
// Those that run together get different ones, and an init container's are used again after it.
func DevicesOf(pod *v1.Pod, container *v1.Container, held runtime.DeviceNames) (names []string) {
	next := map[v1.ResourceName]int64{}
	for other := range podspec.Containers(&pod.Spec) {
		if other.Name == container.Name {
			break
		}
		if InitPosition(pod, other) == 0 || podspec.IsSidecar(other) {
			for kind, amount := range other.Resources.Requests {
				next[kind] += amount.Value()
			}
		}
	}
	seen := map[v1.ResourceName]int64{}
	for _, name := range held.List() {
		kind := cdi.KindOf(name)
		if wanted := container.Resources.Requests[kind]; seen[kind] >= next[kind] && seen[kind] < next[kind]+wanted.Value() {
			names = append(names, name)
		}
		seen[kind]++
	}
	return names
}

// CDI reads what some devices add to a container.
func (n Node) CDI(names []string) (runtime.CDI, error) {
	all, err := n.Devices.Edits(names)
	added := runtime.CDI{Names: names}
	for _, edits := range all {
		addEdits(&added, edits)
	}
	return added, err
}

// addEdits lets a later node or mount replace that of the same path, which two devices may both bring.
func addEdits(to *runtime.CDI, edits specs.ContainerEdits) {
	to.Env = append(to.Env, edits.Env...)
	for _, node := range edits.DeviceNodes {
		to.Devices = slices.DeleteFunc(to.Devices, func(other runtime.Device) bool { return other.Target == node.Path })
		to.Devices = append(to.Devices, runtime.Device{Source: cmp.Or(node.HostPath, node.Path), Target: node.Path, Access: cmp.Or(node.Permissions, "rwm")})
	}
	for _, mount := range edits.Mounts {
		to.Mounts = slices.DeleteFunc(to.Mounts, func(other runtime.Mount) bool { return other.Target == mount.ContainerPath })
		to.Mounts = append(to.Mounts, runtime.Mount{Source: mount.HostPath, Target: mount.ContainerPath, ReadOnly: slices.Contains(mount.Options, "ro")})
	}
	for _, hook := range edits.Hooks {
		to.Hooks = append(to.Hooks, *hook)
	}
	for _, group := range edits.AdditionalGIDs {
		// The specification has root's group left out.
		if group != 0 {
			to.Groups = append(to.Groups, int64(group))
		}
	}
}
