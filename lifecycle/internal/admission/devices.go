package admission

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

// missingDevice describes one of a kind, or is "".
func (n Node) missingDevice(kind v1.ResourceName) string {
	for _, device := range n.Devices[kind] {
		if device.Missing != "" {
			return "device " + device.Name + " is missing its " + device.Missing
		}
	}
	return ""
}

// AssignDevices picks those of a pod that Admit has let in. The others are asked for only if it requests any.
func (n Node) AssignDevices(pod Pod, others func() []Pod) runtime.DeviceNames {
	var assigned []string
	for _, kind := range slices.Sorted(maps.Keys(n.Devices)) {
		wanted := pod.Reservation.Requests[kind]
		if wanted.IsZero() {
			continue
		}
		free := n.Devices.Present(kind)
		for _, other := range others() {
			if !other.Finished && !other.precedes(pod) {
				free = slices.DeleteFunc(free, func(name string) bool { return slices.Contains(other.Devices.List(), name) })
			}
		}
		assigned = append(assigned, free[:min(wanted.Value(), int64(len(free)))]...)
	}
	return runtime.JoinDevices(assigned)
}
