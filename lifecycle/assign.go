package lifecycle

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/desired"
)

// knownPod is what the Manager knows of a pod that has a worker.
type knownPod struct {
	// source and name are "" for a pod of which only a folder or an address is left.
	source, name string
	// everWanted means that this run of the agent has had the pod from its source.
	everWanted bool
}

// wish is what a worker is to do with its pod: run it, remove it, or hold it as it is.
type wish struct {
	pod    *v1.Pod
	remove bool
	// hold says why a pod that no source lists is kept.
	hold string
	// blocked says which pod must be gone before this one starts.
	blocked string
	// outage says why the runtime cannot be used.
	outage string
}

// assign is pure. It gives a wish to every known pod, which includes the wanted ones.
func assign(state desired.State, known map[types.UID]knownPod) map[types.UID]wish {
	wishes, wantedByName := map[types.UID]wish{}, map[string]*v1.Pod{}
	for _, pod := range state.Pods {
		wishes[pod.UID], wantedByName[fullName(pod)] = wish{pod: pod}, pod
	}
	for uid, old := range known {
		if wishes[uid].pod != nil {
			continue
		}
		hold, successor := "", wantedByName[old.name]
		superseded := successor != nil && desired.Outranks(sourceOf(successor), old.source)
		if !old.everWanted && !superseded {
			hold = state.Hold(old.source, uid)
		}
		wishes[uid] = wish{remove: hold == "", hold: hold}
		if successor == nil {
			continue
		}
		blocked := "waiting for the previous pod of this name to stop"
		if hold != "" {
			blocked = "waiting for the previous pod of this name, which is kept because " + hold
		}
		// With several predecessors, any fixed choice keeps the wish from flapping.
		wishes[successor.UID] = wish{pod: successor, blocked: max(blocked, wishes[successor.UID].blocked)}
	}
	return wishes
}

func fullName(pod *v1.Pod) string { return pod.Namespace + "/" + pod.Name }

func sourceOf(pod *v1.Pod) string { return pod.Annotations[desired.SourceAnnotation] }
