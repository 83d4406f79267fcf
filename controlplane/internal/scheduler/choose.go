package scheduler

// schedulingCycle is one pod against the cache as it is now.
type schedulingCycle struct {
	*request
	podAffinityState
	spreads  []spread
	siblings map[*nodeInfo]int
}

// choose is pure. It returns the best node that a pod fits on, or else why there is none.
func (l *clusterCache) choose(r *request) (node, why string) {
	c := schedulingCycle{request: r, podAffinityState: l.podAffinityStateOf(r), spreads: l.spreadsOf(r), siblings: l.replicas[r.owner]}
	var best rank
	var causes []cause
	for _, s := range l.nodes {
		causes = c.filter(s, causes[:0])
		if len(causes) > 0 {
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
		for _, cause := range causes {
			counts[cause]++
		}
	}
	return "", explain(len(l.nodes), counts)
}
