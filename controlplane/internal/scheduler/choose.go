package scheduler

// choice is one pod against the ledger as it is now.
type choice struct {
	*request
	neighbours
	spreads  []spread
	siblings map[*site]int
}

// choose is pure. It returns the best node that a pod fits on, or else why there is none.
func (l *ledger) choose(r *request) (node, why string) {
	c := choice{request: r, neighbours: l.neighboursOf(r), spreads: l.spreadsOf(r), siblings: l.replicas[r.owner]}
	var best rank
	var causes []cause
	for _, s := range l.nodes {
		if causes = c.misfits(s, causes[:0]); len(causes) > 0 {
			continue
		}
		if rank := c.rank(s); node == "" || rank.before(best) {
			node, best = s.name, rank
		}
	}
	if node != "" {
		return node, ""
	}
	counts := map[cause]int{}
	for _, s := range l.nodes {
		causes = c.misfits(s, causes[:0])
		for _, cause := range causes {
			counts[cause]++
		}
	}
	return "", explain(len(l.nodes), counts)
}
