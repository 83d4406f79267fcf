package rbac

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// AggregatedRules returns the rules of the roles that an aggregate selects. It looks through other aggregates to the roles that they select,
// so a rule that is taken away is gone at once, even from aggregates that select each other.
func AggregatedRules(aggregate *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	all = slices.SortedFunc(slices.Values(all), func(a, b *rbacv1.ClusterRole) int { return cmp.Compare(a.Name, b.Name) })
	visited := sets.New(aggregate.Name)
	included := sets.New[string]()
	var visit func(from *rbacv1.ClusterRole)
	visit = func(from *rbacv1.ClusterRole) {
		for _, part := range selectedBy(from, all) {
			if visited.Has(part.Name) {
				continue
			}
			visited.Insert(part.Name)
			if part.AggregationRule != nil {
				visit(part)
				continue
			}
			for _, rule := range part.Rules {
				if text := describe(rule); !included.Has(text) {
					included.Insert(text)
					rules = append(rules, rule)
				}
			}
		}
	}
	visit(aggregate)
	return rules
}

func selectedBy(aggregate *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (parts []*rbacv1.ClusterRole) {
	for _, written := range aggregate.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&written)
		for _, candidate := range all {
			if err == nil && selector.Matches(labels.Set(candidate.Labels)) {
				parts = append(parts, candidate)
			}
		}
	}
	return parts
}
