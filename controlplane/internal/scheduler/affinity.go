package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/workload"
)

// term is one of pod affinity, with a positive weight, or of anti-affinity, with a negative one.
// The API has already written matchLabelKeys and mismatchLabelKeys into its selector.
type term struct {
	required          bool
	weight            int
	topologyKey       string
	selector          labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

func termsOf(pod *v1.Pod) (terms []term) {
	add := func(t v1.PodAffinityTerm, required bool, weight int) {
		if len(t.Namespaces) == 0 && t.NamespaceSelector == nil {
			t.Namespaces = []string{pod.Namespace}
		}
		terms = append(terms, term{required, weight, t.TopologyKey, workload.Selector(t.LabelSelector), t.Namespaces, workload.Selector(t.NamespaceSelector)})
	}
	addAll := func(required []v1.PodAffinityTerm, preferred []v1.WeightedPodAffinityTerm, sign int) {
		for _, t := range required {
			add(t, true, sign)
		}
		for _, t := range preferred {
			add(t.PodAffinityTerm, false, sign*int(t.Weight))
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		if a := affinity.PodAffinity; a != nil {
			addAll(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution, 1)
		}
		if a := affinity.PodAntiAffinity; a != nil {
			addAll(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution, -1)
		}
	}
	return terms
}

func (t term) isRequiredAffinity() bool     { return t.required && t.weight > 0 }
func (t term) isRequiredAntiAffinity() bool { return t.required && t.weight < 0 }

func (l *clusterCache) covers(t term, namespace string) bool {
	return slices.Contains(t.namespaces, namespace) || t.namespaceSelector.Matches(l.namespaces[namespace])
}

func (l *clusterCache) selects(t term, pod *v1.Pod) bool {
	return t.selector.Matches(labels.Set(pod.Labels)) && l.covers(t, pod.Namespace)
}

// topologyCounts has a number for each domain, by topology key and then by its value.
type topologyCounts map[string]map[string]int

func (t topologyCounts) add(key string, pods map[*nodeInfo]int, weight int) {
	for s, count := range pods {
		if s.node == nil {
			continue
		}
		if value, labelled := s.node.Labels[key]; labelled {
			if t[key] == nil {
				t[key] = map[string]int{}
			}
			t[key][value] += weight * count
		}
	}
}

// at sums over the domains that a node is in.
func (t topologyCounts) at(s *nodeInfo) (sum int) {
	if len(t) == 0 {
		return 0
	}
	for key, domains := range t {
		if value, labelled := s.node.Labels[key]; labelled {
			sum += domains[value]
		}
	}
	return sum
}

// podAffinityState is what the placed pods mean for one pod.
type podAffinityState struct {
	requiredAffinities []requiredAffinity
	// antiAffinity counts the pods that it may not join, and existingAntiAffinity those whose own terms exclude it.
	antiAffinity, existingAntiAffinity topologyCounts
	// preferredWeights sums the weights of its own preferences and of the others' for it.
	preferredWeights topologyCounts
}

// requiredAffinity is a term of required affinity.
type requiredAffinity struct {
	topologyKey string
	met         topologyCounts
	// first is for a pod that the term selects while no other is, or a group that keeps together could never start.
	first bool
}

func (n requiredAffinity) metOn(s *nodeInfo) bool {
	_, labelled := s.node.Labels[n.topologyKey]
	return labelled && (n.first || n.met.at(s) > 0)
}

func (l *clusterCache) podAffinityStateOf(r *request) podAffinityState {
	n := podAffinityState{antiAffinity: topologyCounts{}, existingAntiAffinity: topologyCounts{}, preferredWeights: topologyCounts{}}
	for _, t := range r.terms {
		switch {
		case t.isRequiredAffinity():
			met := topologyCounts{}
			l.countSelected(t, met)
			n.requiredAffinities = append(n.requiredAffinities, requiredAffinity{t.topologyKey, met, len(met) == 0 && l.selects(t, r.pod)})
		case t.isRequiredAntiAffinity():
			l.countSelected(t, n.antiAffinity)
		default:
			l.countSelected(t, n.preferredWeights)
		}
	}
	for _, c := range l.withAffinity {
		for _, t := range c.terms {
			switch {
			case !l.selects(t, r.pod):
			case t.isRequiredAntiAffinity():
				n.existingAntiAffinity.add(t.topologyKey, c.present, 1)
			default:
				n.preferredWeights.add(t.topologyKey, c.present, t.weight)
			}
		}
	}
	return n
}

func (l *clusterCache) countSelected(t term, into topologyCounts) {
	for namespace, podGroups := range l.podGroups {
		if !l.covers(t, namespace) {
			continue
		}
		for _, c := range podGroups {
			if t.selector.Matches(c.labels) {
				into.add(t.topologyKey, c.present, t.weight)
			}
		}
	}
}
