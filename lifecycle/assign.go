package lifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// knownPod is what the Manager knows of a pod that has a worker.
type knownPod struct {
	// source and name are "" for a pod of which only a folder or an address is left.
	source, name string
	// pod is the last version that this run of the agent has had from its source, or nil.
	pod         *v1.Pod
	claims      runtime.Claims
	hostNetwork bool
	// admitted pods hold their claims. A pod that is found on the node is admitted.
	admitted bool
	// listed means that a source has the pod now.
	listed bool
	// grace outlasts the pod's place in its source.
	grace deletionGrace
	news
}

// deletionGrace is the grace period that a deletion through the API server asks for, if there was one.
type deletionGrace struct {
	asked  bool
	period time.Duration
}

// noteSources brings what is known up to date with the sources.
func noteSources(state desired.State, known map[types.UID]knownPod) {
	for uid, k := range known {
		if k.listed = false; state.Forced.Has(uid) {
			k.grace = deletionGrace{asked: true}
		}
		known[uid] = k
	}
	for _, pod := range state.Pods {
		k := known[pod.UID]
		if k.listed = true; k.pod != pod {
			k.source, k.name, k.pod, k.claims = desired.SourceOf(pod), fullName(pod), pod, claimsOf(pod)
			k.hostNetwork = pod.Spec.HostNetwork
		}
		if seconds := pod.DeletionGracePeriodSeconds; pod.DeletionTimestamp != nil && seconds != nil {
			k.grace = deletionGrace{asked: true, period: podspec.Seconds(*seconds)}
		}
		known[pod.UID] = k
	}
}

// leaving reports whether the API server has a pod as deleted or finished.
func leaving(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil || desired.Terminal(pod.Status.Phase)
}

// assign is pure. It gives a wish to every known pod, which includes the wanted ones.
func assign(state desired.State, known map[types.UID]knownPod, room room) map[types.UID]wish {
	wishes, wantedByName, misfits := map[types.UID]wish{}, map[string]*v1.Pod{}, room.admit(state.Pods, known)
	for _, pod := range state.Pods {
		next := wish{pod: pod, config: state.ConfigOf(pod), remove: pod.DeletionTimestamp != nil, grace: known[pod.UID].grace, misfit: misfits[pod.UID]}
		switch name := fullName(pod); {
		case leaving(pod):
		case wantedByName[name] != nil:
			next.misfit = misfit{refusal{"NameTaken", "a static pod of this node has the same name; rename one of them"}, true}
		default:
			wantedByName[name] = pod
		}
		wishes[pod.UID] = next
	}
	for uid, old := range known {
		if wishes[uid].pod != nil {
			continue
		}
		successor := wantedByName[old.name]
		superseded := successor != nil && desired.Outranks(desired.SourceOf(successor), old.source)
		fate, blocked := wish{grace: old.grace}, "waiting for the previous pod of this name to stop"
		if old.pod == nil && !superseded {
			fate.hold = state.Hold(old.source, uid)
		}
		switch {
		case fate.hold != "":
			blocked = "waiting for the previous pod of this name, which is kept because " + fate.hold
		case successor != nil && !desired.Assigned(successor) && old.source != desired.SourceAPI && !old.idle && !known[successor.UID].prepared:
			// An edit that cannot start, say for a mistyped image, must not take the working pod down.
			fate = wish{pod: old.pod, config: state.Configs[old.source], superseded: true, hold: "its edited version cannot start yet"}
		default:
			fate.remove = true
		}
		wishes[uid] = fate
		if successor != nil {
			// With several predecessors, any fixed choice keeps the wish from flapping.
			next := wishes[successor.UID]
			next.blocked = max(next.blocked, blocked)
			next.followsHostNetwork = next.followsHostNetwork || old.hostNetwork
			wishes[successor.UID] = next
		}
	}
	return wishes
}

func fullName(pod *v1.Pod) string { return pod.Namespace + "/" + pod.Name }
