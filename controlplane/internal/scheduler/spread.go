package scheduler

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"berth/internal/controller/workload"
)

// spread is a topology spread constraint with the counts of the moment.
type spread struct {
	topologyKey string
	required    bool
	// counts has every domain that takes part.
	counts map[string]int
	// ceiling is the most pods that a domain may have before it takes this one.
	ceiling int
}

func (l *clusterCache) spreadsOf(r *request) (spreads []spread) {
	for _, c := range r.pod.Spec.TopologySpreadConstraints {
		selector := workload.Selector(c.LabelSelector)
		selected := map[*nodeInfo]int{}
		for _, group := range l.podGroups[r.pod.Namespace] {
			if selector.Matches(group.labels) {
				for s, count := range group.notTerminating {
					selected[s] += count
				}
			}
		}
		sp := spread{topologyKey: c.TopologyKey, required: c.WhenUnsatisfiable == v1.DoNotSchedule, counts: map[string]int{}, ceiling: int(c.MaxSkew)}
		for _, s := range l.nodes {
			if r.spreadsOver(c, s) {
				sp.counts[s.node.Labels[c.TopologyKey]] += selected[s]
			}
		}
		if len(sp.counts) >= max(1, int(ptr.Deref(c.MinDomains, 1))) {
			sp.ceiling += slices.Min(slices.Collect(maps.Values(sp.counts)))
		}
		if selector.Matches(labels.Set(r.pod.Labels)) {
			sp.ceiling--
		}
		spreads = append(spreads, sp)
	}
	return spreads
}

// spreadsOver reports whether a node and its pods count for a constraint.
func (r *request) spreadsOver(c v1.TopologySpreadConstraint, s *nodeInfo) bool {
	for _, other := range r.pod.Spec.TopologySpreadConstraints {
		if _, labelled := s.node.Labels[other.TopologyKey]; !labelled && other.WhenUnsatisfiable == c.WhenUnsatisfiable {
			return false
		}
	}
	honours := func(policy *v1.NodeInclusionPolicy, otherwise v1.NodeInclusionPolicy) bool {
		return ptr.Deref(policy, otherwise) == v1.NodeInclusionPolicyHonor
	}
	return (!honours(c.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor) || r.selects(s)) &&
		(!honours(c.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) || r.untoleratedTaint(s) == nil)
}

// at returns the count of a node's domain, if it is in one.
func (sp spread) at(s *nodeInfo) (count int, inDomain bool) {
	value, labelled := s.node.Labels[sp.topologyKey]
	return sp.counts[value], labelled
}
