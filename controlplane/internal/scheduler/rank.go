package scheduler

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
)

// imageBonus is how much fuller a node may be and still win, if it holds all of the pod's images.
// Without such a limit, all pods of one image would gather on the first node that pulled it.
const imageBonus = 0.25

// rank orders the nodes that fit. Less is better, and each field decides only where those above it are equal.
type rank struct {
	// taints counts those of PreferNoSchedule.
	taints int
	// disliked is the negative sum of the weights of preferred node affinity, pod affinity and anti-affinity.
	disliked int
	// unlabelled and crowded are for ScheduleAnyway: the topology keys that the node lacks, and the pods in its domains.
	unlabelled, crowded int
	siblings            int
	load                float64
	pods                int64
}

func (a rank) before(b rank) bool {
	return cmp.Or(a.taints-b.taints, a.disliked-b.disliked, a.unlabelled-b.unlabelled, a.crowded-b.crowded, a.siblings-b.siblings,
		cmp.Compare(a.load, b.load), int(a.pods-b.pods)) < 0
}

func (c *choice) rank(s *site) rank {
	r := rank{disliked: -c.liked.at(s), siblings: c.siblings[s], pods: s.used.pods}
	for i := range s.taints {
		if taint := &s.taints[i]; taint.Effect == v1.TaintEffectPreferNoSchedule && !c.tolerates(taint) {
			r.taints++
		}
	}
	if c.preferred != nil {
		r.disliked -= int(c.preferred.Score(s.node))
	}
	for _, spread := range c.spreads {
		switch count, inDomain := spread.at(s); {
		case spread.required:
		case inDomain:
			r.crowded += count
		default:
			r.unlabelled++
		}
	}
	share := func(amount, allocatable int64) float64 { return float64(amount) / float64(max(1, allocatable)) }
	r.load = max(share(s.used.milliCPU+c.requests.milliCPU, s.allocatable.milliCPU),
		share(s.used.memory+c.requests.memory, s.allocatable.memory), share(s.used.pods+1, s.allocatable.pods))
	for _, image := range c.images {
		if s.images[image] {
			r.load -= imageBonus / float64(len(c.images))
		}
	}
	return r
}
