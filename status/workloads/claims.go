package workloads

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// Claim is one of the manifests', or of their StatefulSets.
type Claim struct {
	Item
	// Volume is the name under which the node lists its data. It is "" until the claim is bound.
	Volume    string `json:"volume,omitempty"`
	SizeBytes int64  `json:"sizeBytes"`
	// Pods are those that name it, and have not finished.
	Pods []Pod `json:"pods"`
}

func (p pass) claim(item Item, stored *v1.PersistentVolumeClaim) Claim {
	c := Claim{Item: item, Volume: stored.Spec.VolumeName, SizeBytes: stored.Spec.Resources.Requests.Storage().Value(), Pods: []Pod{}}
	for _, pod := range p.state.PodsUsing(cache.KeyOf(stored)) {
		if !workload.Finished(pod) {
			c.Pods = append(c.Pods, p.pod(pod))
		}
	}
	switch problem := p.ClaimProblem(stored); {
	case stored.Status.Phase == v1.ClaimBound:
		c.say(Current, timeline.Settled, "it is bound to volume "+c.Volume, "")
	case problem != "":
		c.say(InProgress, timeline.Stuck, "it is not bound: "+problem, "")
	case len(c.Pods) == 0:
		c.say(Current, timeline.Settled, "it gets its volume when a pod first uses it", "")
	default:
		c.say(InProgress, timeline.Progressing, "it is being bound", "")
	}
	return c
}
