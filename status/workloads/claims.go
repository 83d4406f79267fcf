package workloads

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
	"berth/status"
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
	// A script goes on to import or delete the data.
	stopping := slices.IndexFunc(c.Pods, func(pod Pod) bool { return p.isLeaving(pod.stored) })
	switch problem := p.ClaimProblem(stored); {
	case stopping >= 0:
		c.say(InProgress, timeline.Progressing, "pod "+c.Pods[stopping].Name+", which has it, is stopping", "")
	case stored.DeletionTimestamp != nil || p.IsUnwanted(stored) && len(c.Pods) == 0:
		c.say(InProgress, timeline.Progressing, "it is being removed, and its data stays", "")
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

// isLeaving also holds for a pod whose owners have gone, and that has yet to be deleted.
func (p pass) isLeaving(pod *v1.Pod) bool {
	if localplane.IsStandIn(pod) {
		return p.described[pod.UID].State == status.ReasonTerminating || !slices.ContainsFunc(p.Desired().Pods, func(static desired.Pod) bool { return static.UID == pod.UID })
	}
	var object cache.Object = pod
	for owner := metav1.GetControllerOfNoCopy(object); owner != nil; owner = metav1.GetControllerOfNoCopy(object) {
		object = p.Store.Find(podspec.Ref{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name})
		if object == nil || object.GetUID() != owner.UID {
			return true
		}
	}
	return pod.DeletionTimestamp != nil
}
