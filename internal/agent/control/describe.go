package control

import (
	"slices"

	"berth/status"
	"berth/status/workloads"
)

// ObjectDescription is that of anything but a pod. Workload, Service and Ingress are nil for other kinds.
type ObjectDescription struct {
	Item     workloads.Item
	Workload *workloads.Workload
	Service  *workloads.Service
	Ingress  *workloads.Ingress
	Pods     []ObjectPod
}

// ObjectPod is one of an object's pods.
type ObjectPod struct {
	PodRow
	Old bool
}

// describePod also finds one that has lately gone.
func (s Server) describePod(target Target) (*status.Description, error) {
	switch found := s.Workloads.Describe(target.Namespace, target.Name); {
	case len(found) == 0:
		return nil, s.errNoPod(target)
	case len(found) > 1:
		return nil, errAmbiguous(target, found[0].Namespace, found[1].Namespace)
	default:
		return &found[0], nil
	}
}

func describeObject(report workloads.Report, item workloads.Item) *ObjectDescription {
	ref := item.Ref()
	description := &ObjectDescription{Item: item, Workload: report.Workload(ref), Service: report.Service(ref), Ingress: report.Ingress(ref)}
	for _, pod := range report.PodsOf(ref) {
		if i := slices.IndexFunc(report.Pods, func(described status.Description) bool { return described.UID == pod.UID }); i >= 0 {
			description.Pods = append(description.Pods, ObjectPod{PodRow: rowOf(report.Pods[i]), Old: pod.Old})
		}
	}
	return description
}
