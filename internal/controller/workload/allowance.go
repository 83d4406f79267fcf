package workload

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
)

const (
	// An owner has at most so many pods, and so many bytes of them, that no node has taken on.
	maxWaitingPods  = 500
	maxWaitingBytes = 8 << 20
	// stallTime is how long no pod may have been made before the wait is reported. A large rollout meets the limit all the time.
	stallTime = 5 * time.Second
)

// Allowance is how many pods an owner may create now. It keeps one object from filling the control plane with pods that cannot run.
type Allowance struct {
	Pods int
	// Hold says why it is none, once that is worth telling. If that is still to come, it is at Wake.
	Hold
	Wake time.Time
}

// AllowanceOf takes all of the owner's pods.
func AllowanceOf(nodes *cache.Table[*v1.Node], template *v1.PodTemplateSpec, pods []*v1.Pod, now time.Time) Allowance {
	return AllowanceWith(nodes, template, 0, pods, now)
}

// AllowanceWith is AllowanceOf for pods that each bring so many bytes of other objects with them.
func AllowanceWith(nodes *cache.Table[*v1.Node], template *v1.PodTemplateSpec, otherBytes int, pods []*v1.Pod, now time.Time) Allowance {
	if hold := Unsupported(template); hold.Reason != "" {
		return Allowance{Hold: hold}
	}
	if node := nodes.Get(cache.Key{Name: template.Spec.NodeName}); node != nil {
		if taint := evictingTaint(&template.Spec, node); taint != nil {
			return Allowance{Hold: Hold{"NodeTainted", fmt.Sprintf(
				"no pod is made, as the template names node %s, whose taint %s would evict it; remove the taint, tolerate it, or change nodeName", node.Name, taint.ToString())}}
		}
	}
	waiting := 0
	var newest time.Time
	for _, pod := range pods {
		if Untaken(pod) {
			waiting++
			if pod.CreationTimestamp.After(newest) {
				newest = pod.CreationTimestamp.Time
			}
		}
	}
	limit := max(1, min(maxWaitingPods, maxWaitingBytes/max(template.Size()+otherBytes, 1)))
	switch stalled := newest.Add(stallTime); {
	case waiting < limit:
		return Allowance{Pods: limit - waiting}
	case now.Before(stalled):
		return Allowance{Wake: stalled}
	}
	return Allowance{Hold: Hold{"TooManyPendingPods", fmt.Sprintf(
		"no more pods are made while %d wait for a node; kubectl describe pod says why they wait", limit)}}
}

// WatchNamedNodes calls enqueue for each owner whose template names a node that changes its taints.
func WatchNamedNodes[O cache.Typed](nodes *cache.Table[*v1.Node], owners *cache.Table[O], nodeName func(O) string, enqueue func(cache.Key)) {
	nodes.Subscribe(func(old, now *v1.Node) {
		if noExecuteTaints(old) == noExecuteTaints(now) {
			return
		}
		for _, owner := range owners.All() {
			if nodeName(owner) == cache.Either(old, now).Name {
				enqueue(cache.KeyOf(owner))
			}
		}
	})
}

func noExecuteTaints(node *v1.Node) (text string) {
	if node == nil {
		return ""
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect == v1.TaintEffectNoExecute {
			text += taint.ToString() + " "
		}
	}
	return text
}
