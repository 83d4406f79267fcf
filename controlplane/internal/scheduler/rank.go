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
	// negativeAffinity is the negative sum of the weights of preferred node affinity, pod affinity and anti-affinity.
	negativeAffinity int
	// unlabelled and podsInDomains are for ScheduleAnyway: the topology keys that the node lacks, and the pods in its domains.
	unlabelled, podsInDomains int
	siblings                  int
	load                      float64
	pods                      int64
}

func (a rank) before(b rank) bool {
	return cmp.Or(a.taints-b.taints, a.negativeAffinity-b.negativeAffinity, a.unlabelled-b.unlabelled, a.podsInDomains-b.podsInDomains, a.siblings-b.siblings,
		cmp.Compare(a.load, b.load), int(a.pods-b.pods)) < 0
}

func (c *schedulingCycle) rank(s *nodeInfo) rank {
	r := rank{negativeAffinity: -c.preferredWeights.at(s), siblings: c.siblings[s], pods: s.used.pods}
	for i := range s.taints {
		if taint := &s.taints[i]; taint.Effect == v1.TaintEffectPreferNoSchedule && !c.tolerates(taint) {
			r.taints++
		}
	}
	if c.preferred != nil {
		r.negativeAffinity -= int(c.preferred.Score(s.node))
	}
	for _, spread := range c.spreads {
		switch count, inDomain := spread.at(s); {
		case spread.required:
		case inDomain:
			r.podsInDomains += count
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
