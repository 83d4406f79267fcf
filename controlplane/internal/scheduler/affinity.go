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

func (t term) attracts() bool { return t.required && t.weight > 0 }
func (t term) repels() bool   { return t.required && t.weight < 0 }

func (l *ledger) covers(t term, namespace string) bool {
	return slices.Contains(t.namespaces, namespace) || t.namespaceSelector.Matches(l.namespaces[namespace])
}

func (l *ledger) selects(t term, pod *v1.Pod) bool {
	return t.selector.Matches(labels.Set(pod.Labels)) && l.covers(t, pod.Namespace)
}

// tally has a number for each domain, by topology key and then by its value.
type tally map[string]map[string]int

func (t tally) add(key string, pods map[*site]int, weight int) {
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
func (t tally) at(s *site) (sum int) {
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

// neighbours is what the placed pods mean for one pod.
type neighbours struct {
	needs []need
	// avoided counts the pods that it may not join, and refusing those that will not have it.
	avoided, refusing tally
	// liked sums the weights of its own preferences and of the others' for it.
	liked tally
}

// need is a term of required affinity.
type need struct {
	topologyKey string
	met         tally
	// first is for a pod that the term selects while no other is, or a group that keeps together could never start.
	first bool
}

func (n need) metOn(s *site) bool {
	_, labelled := s.node.Labels[n.topologyKey]
	return labelled && (n.first || n.met.at(s) > 0)
}

func (l *ledger) neighboursOf(r *request) neighbours {
	n := neighbours{avoided: tally{}, refusing: tally{}, liked: tally{}}
	for _, t := range r.terms {
		switch {
		case t.attracts():
			met := tally{}
			l.tallySelected(t, met)
			n.needs = append(n.needs, need{t.topologyKey, met, len(met) == 0 && l.selects(t, r.pod)})
		case t.repels():
			l.tallySelected(t, n.avoided)
		default:
			l.tallySelected(t, n.liked)
		}
	}
	for _, c := range l.opinionated {
		for _, t := range c.terms {
			switch {
			case !l.selects(t, r.pod):
			case t.repels():
				n.refusing.add(t.topologyKey, c.present, 1)
			default:
				n.liked.add(t.topologyKey, c.present, t.weight)
			}
		}
	}
	return n
}

func (l *ledger) tallySelected(t term, into tally) {
	for namespace, crowds := range l.crowds {
		if !l.covers(t, namespace) {
			continue
		}
		for _, c := range crowds {
			if t.selector.Matches(c.labels) {
				into.add(t.topologyKey, c.present, t.weight)
			}
		}
	}
}
