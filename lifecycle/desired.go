package lifecycle

import (
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan"
)

// desiredPod is a pod's desired state, with the revision of its Pod.
type desiredPod struct {
	plan.Desired
	revision desired.Revision
}

func (d *desiredPod) setPod(pod desired.Pod) {
	d.Pod = pod.Pod
	d.revision = pod.Revision()
}

// nodeState is what holds for all pods alike.
type nodeState struct {
	// runtimeErr is nil while the runtime can be used, and otherwise an outage.
	runtimeErr       error
	shuttingDown     bool
	shutdownDeadline time.Time
}

// podUpdate is what the Manager tells a worker.
type podUpdate struct {
	desiredPod
	nodeState
}

// equal compares the pod and its configuration by revision, and all else by value.
func (u podUpdate) equal(other podUpdate) bool {
	if u.Config.Revision() != other.Config.Revision() {
		return false
	}
	u.Pod, other.Pod = nil, nil
	u.Config, other.Config = nil, nil
	return u == other
}

// desiredStates gives a desired state to every known pod, and to each that the sources add.
// It decides what concerns several pods: admission, and the order of a pod and its successor.
// Without a state, which only a shutdown goes on from, it holds them all.
func (t *podTable) desiredStates(state *desired.State, node admission.Node) map[types.UID]desiredPod {
	states := make(map[types.UID]desiredPod, len(t.known))
	if state == nil {
		for uid := range t.known {
			states[uid] = desiredPod{Desired: plan.Desired{Goal: plan.GoalHold, KeepReason: plan.ShutdownDetail}}
		}
		return states
	}
	t.noteSources(*state)
	pendingResizes := t.admitResizes(state.Pods, node)
	failures := t.admit(state.Pods, node)
	byName := map[string]*v1.Pod{}
	for _, pod := range state.Pods {
		known := t.known[pod.UID]
		failure, failed := failures[pod.UID]
		switch {
		case desired.Ending(pod.Pod):
		case byName[known.name] != nil:
			failure, failed = admission.NameTaken(pod.Pod), true
		default:
			byName[known.name] = pod.Pod
			if !failed && t.listed && !known.admitted {
				known.devices = node.AssignDevices(t.forAdmission(known), t.admittedPods)
				known.admitted = true
			}
		}
		next := desiredPod{Desired: plan.Desired{
			Goal:      listedGoal(pod.Pod, failure, failed),
			Config:    state.ConfigOf(pod.Pod),
			Admission: failure,
			Devices:   known.devices,
			Resize:    pendingResizes[pod.UID],
			Deletion:  known.deletion,
		}}
		next.setPod(pod)
		states[pod.UID] = next
	}
	for uid, known := range t.known {
		if known.inSource {
			continue
		}
		successor := byName[known.name]
		states[uid] = t.unlistedState(state, uid, successor)
		if successor != nil {
			next := states[successor.UID]
			next.Predecessor = next.Predecessor.Merge(asPredecessor(states[uid].Desired, known.hostNetwork))
			states[successor.UID] = next
		}
	}
	return states
}

func listedGoal(pod *v1.Pod, failure admission.Failure, failed bool) plan.Goal {
	switch {
	case pod.DeletionTimestamp != nil:
		return plan.GoalDelete
	case failed && failure.Final:
		return plan.GoalReject
	case failed:
		return plan.GoalAwaitAdmission
	}
	return plan.GoalRun
}

// unlistedState is that of a pod which no source lists. successor is the desired pod of the same name, or nil.
func (t *podTable) unlistedState(state *desired.State, uid types.UID, successor *v1.Pod) desiredPod {
	known := t.known[uid]
	// A source that has listed the pod in this run, or has given its name to another, has surely dropped it.
	outranked := successor != nil && desired.Outranks(desired.SourceOf(successor), known.source)
	if known.last.Pod == nil && !outranked {
		if reason, held := state.Holds(known.source, uid); held {
			return desiredPod{Desired: plan.Desired{Goal: plan.GoalHold, KeepReason: reason, Deletion: known.deletion}}
		}
	}
	// An edit that cannot start, say for a mistyped image, must not take the working pod down.
	edited := successor != nil && desired.Static(successor) && desired.StaticSource(known.source)
	if edited && !known.status.idle && !t.known[successor.UID].status.prepared {
		kept := desiredPod{Desired: plan.Desired{
			Goal:       plan.GoalRunUntilReplaced,
			Config:     keptConfig(state, known),
			Devices:    known.devices,
			KeepReason: "its edited version cannot start yet",
		}}
		kept.setPod(known.last)
		return kept
	}
	return desiredPod{Desired: plan.Desired{Goal: plan.GoalRemove, Deletion: known.deletion}}
}

// keptConfig gives a pod that waits for its edited version the claims that it has had.
func keptConfig(state *desired.State, known *knownPod) *desired.Config {
	return state.Configs[known.source].WithClaimsOf(known.lastUpdate.Config)
}

func asPredecessor(earlier plan.Desired, hostNetwork bool) plan.Predecessor {
	if earlier.Goal == plan.GoalHold {
		return plan.Predecessor{State: plan.PredecessorHeld, HoldReason: earlier.KeepReason, HostNetwork: hostNetwork}
	}
	return plan.Predecessor{State: plan.PredecessorStopping, HostNetwork: hostNetwork}
}

// admit returns the failures of the pods that wait for admission. An admitted pod stays so.
func (t *podTable) admit(pods []desired.Pod, node admission.Node) map[types.UID]admission.Failure {
	var candidates []admission.Candidate
	for _, pod := range pods {
		if known := t.known[pod.UID]; !known.admitted && !desired.Ending(pod.Pod) {
			candidates = append(candidates, admission.Candidate{Pod: t.forAdmission(known), Desired: pod.Pod})
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return node.Admit(candidates, t.admittedPods())
}

// admitResizes moves the reservations that fit to what the specs ask for, and returns the failures of the others.
func (t *podTable) admitResizes(pods []desired.Pod, node admission.Node) map[types.UID]admission.Failure {
	var resizes []admission.Resize
	for _, pod := range pods {
		if known := t.known[pod.UID]; known.resizing && !known.status.finished && !desired.Ending(pod.Pod) {
			resizes = append(resizes, admission.Resize{Held: t.forAdmission(known), Desired: pod.Pod})
		}
	}
	if len(resizes) == 0 {
		return nil
	}
	failures := node.AdmitResizes(resizes, t.admittedPods())
	for _, resize := range resizes {
		if uid := resize.Desired.UID; !failures[uid].Failed() {
			t.known[uid].hold(admission.ReservationOf(resize.Desired))
		}
	}
	return failures
}

func (t *podTable) admittedPods() (admitted []admission.Pod) {
	// The order decides which holder of a port a message names, so it is fixed.
	for _, uid := range slices.Sorted(maps.Keys(t.known)) {
		if known := t.known[uid]; known.admitted {
			admitted = append(admitted, t.forAdmission(known))
		}
	}
	return admitted
}

func (t *podTable) forAdmission(k *knownPod) admission.Pod {
	shown := k.name
	if k.source == desired.SourceLocal {
		shown = strings.TrimSuffix(shown, "-"+t.nodeName)
	}
	return admission.Pod{
		Shown:       shown,
		Name:        k.name,
		Reservation: k.reservation,
		Devices:     k.devices,
		Listed:      k.inSource,
		Staying:     k.status.staying && k.inSource && !desired.Ending(k.last.Pod),
		Finished:    k.status.finished,
	}
}
