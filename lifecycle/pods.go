package lifecycle

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// podTable is what the Manager knows of the pods of its sources and of the node. Its methods do no I/O.
type podTable struct {
	nodeName string
	known    map[types.UID]*knownPod
	// listed is set by the runtime's first listing. Until then, nobody knows what fits.
	listed bool
}

// knownPod is a pod that has a worker, or is about to.
type knownPod struct {
	// source and name are "" for a pod of which only a folder or an address is left. The name is that which the pod has in a cluster.
	source, name string
	// last is the last version that this run of the agent has had from the source. Its Pod is nil if there is none.
	last desired.Pod
	// reservation is what the pod holds, or would. While it is resizing, its spec asks for another.
	reservation runtime.Reservation
	resizing    bool
	devices     runtime.DeviceNames
	hostNetwork bool
	// admitted pods hold their reservation. A pod that is found on the node is admitted.
	admitted bool
	// inSource means that a source lists the pod now.
	inSource bool
	// deletion outlasts the pod's place in its source.
	deletion   plan.Deletion
	status     workerStatus
	lastUpdate podUpdate
}

func newPodTable(nodeName string) podTable {
	return podTable{nodeName: nodeName, known: map[types.UID]*knownPod{}}
}

// get adds a pod that is not known yet.
func (t *podTable) get(uid types.UID) *knownPod {
	if t.known[uid] == nil {
		t.known[uid] = &knownPod{}
	}
	return t.known[uid]
}

func (t *podTable) forget(uid types.UID) { delete(t.known, uid) }

// noteListing adds the pods that the node holds.
func (t *podTable) noteListing(found listing, hasWorker func(types.UID) bool) {
	for _, labels := range found.pods {
		known := t.get(labels.UID)
		if known.name == "" {
			known.source = labels.Source
			known.name = t.presentName(labels)
			known.hostNetwork = labels.HostNetwork
		}
		// A listing after the first may be out of date, so it admits no pod that has a worker.
		if !t.listed || !hasWorker(labels.UID) {
			known.admitted = true
			known.devices = labels.Devices
			known.hold(labels.Reservation)
		}
	}
	for _, uid := range found.traces {
		t.get(uid)
	}
	if found.err == nil {
		t.listed = true
	}
}

func (k *knownPod) hold(reservation runtime.Reservation) {
	k.reservation = reservation
	k.resizing = desired.Assigned(k.last.Pod) && !apifield.Equal(reservation.Requests, admission.ReservationOf(k.last.Pod).Requests)
}

// noteStatus takes from a worker what its pod holds while a resize waits. The labels are from before any earlier resize.
func (k *knownPod) noteStatus(status workerStatus) {
	k.status = status
	if k.resizing && status.resizePending {
		reservation := k.reservation
		reservation.Requests = status.requests.In(v1.ResourceRequirements{Requests: reservation.Requests}).Requests
		k.hold(reservation)
	}
}

// presentName gives a static pod from before the node was renamed the name of its successor, which then waits for it.
func (t *podTable) presentName(labels runtime.PodLabels) string {
	name := labels.Name
	switch written, hasSuffix := strings.CutSuffix(name, "-"+labels.Owner.Node); {
	case labels.Source == desired.SourceLocal:
		name += "-" + t.nodeName
	case hasSuffix && labels.Source != desired.SourceAPI:
		name = written + "-" + t.nodeName
	}
	return labels.Namespace + "/" + name
}

// noteSources brings what is known up to date with the sources.
func (t *podTable) noteSources(state desired.State) {
	for uid, known := range t.known {
		known.inSource = false
		if state.ForceDeleted.Has(uid) {
			known.deletion = plan.Deletion{Requested: true}
		}
	}
	for _, pod := range state.Pods {
		known := t.get(pod.UID)
		known.inSource = true
		if known.last.Revision() != pod.Revision() {
			known.source = desired.SourceOf(pod.Pod)
			known.name = pod.Namespace + "/" + desired.ClusterName(pod.Pod)
			known.hostNetwork = pod.Spec.HostNetwork
			known.last = pod
			if known.admitted && desired.Assigned(pod.Pod) {
				known.hold(known.reservation)
			} else {
				known.hold(admission.ReservationOf(pod.Pod))
			}
		}
		known.last = pod
		if seconds := pod.DeletionGracePeriodSeconds; pod.DeletionTimestamp != nil && seconds != nil {
			known.deletion = plan.Deletion{Requested: true, GracePeriod: podspec.Seconds(*seconds)}
		}
	}
}
