package scheduler

// schedulingCycle is one pod against the cache as it is now.
type schedulingCycle struct {
	*request
	podAffinityState
	spreads  []spread
	siblings map[*nodeInfo]int
	claims   []claimNeed
	// takenClaim is the zero cause unless another pod has a claim that only one may have.
	takenClaim cause
}

// cycleOf says why, if no node could do.
func (l *clusterCache) cycleOf(r *request) (c schedulingCycle, why string) {
	c = schedulingCycle{request: r, podAffinityState: l.podAffinityStateOf(r), spreads: l.spreadsOf(r), siblings: l.replicas[r.owner]}
	c.claims, why = l.claimNeedsOf(r.podInfo)
	c.takenClaim = l.takenClaim(c.claims)
	return c, why
}

func (l *clusterCache) fits(r *request, s *nodeInfo) bool {
	c, why := l.cycleOf(r)
	return why == "" && len(c.filter(s, nil)) == 0
}

// choose is pure. It returns the best node that a pod fits on, or else why there is none. It leaves out those that are reserved.
func (l *clusterCache) choose(r *request, reserved map[*nodeInfo]bool) (node, why string) {
	c, why := l.cycleOf(r)
	if why != "" {
		return "", why
	}
	var best rank
	var causes []cause
	for _, s := range l.nodes {
		causes = c.filter(s, causes[:0])
		if len(causes) > 0 || reserved[s] {
			continue
		}
		if rank := c.rank(s); node == "" || rank.before(best) {
			node = s.name
			best = rank
		}
	}
	if node != "" {
		return node, ""
	}
	counts := map[cause]int{}
	for _, s := range l.nodes {
		causes = c.filter(s, causes[:0])
		if len(causes) == 0 {
			causes = append(causes, cause{text: "reserved for a pod that has preempted others"})
		}
		for _, cause := range causes {
			counts[cause]++
		}
	}
	return "", explain(len(l.nodes), counts)
}
