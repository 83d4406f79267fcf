package scheduler

import (
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// budgetInfo is a PodDisruptionBudget with its selector parsed.
type budgetInfo struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// budgetChanged makes no pod due, as a budget only ranks the choices.
func (q *queue) budgetChanged(old, now *policyv1.PodDisruptionBudget) {
	key := cache.KeyOf(cache.Either(old, now))
	if now == nil {
		removeFrom(q.budgets, key.Namespace, key.Name)
		return
	}
	addTo(q.budgets, key.Namespace, key.Name, budgetInfo{now, workload.Selector(now.Spec.Selector)})
}

// allowance is how many more pods a budget lets go.
type allowance struct {
	budgetInfo
	left int32
}

// allowances are by namespace.
type allowances map[string][]allowance

// allowances takes off the victims that the budgets' statuses cannot know of yet.
func (q *queue) allowances() allowances {
	all := allowances{}
	for namespace, budgets := range q.budgets {
		for _, budget := range budgets {
			all[namespace] = append(all[namespace], allowance{budget, budget.Status.DisruptionsAllowed})
		}
	}
	for uid := range victimsOf(slices.Collect(maps.Keys(q.nominees))...) {
		victim := q.entries[uid]
		if victim == nil || victim.pod.DeletionTimestamp != nil {
			continue
		}
		for i, a := range all[victim.pod.Namespace] {
			if a.covers(victim) {
				all[victim.pod.Namespace][i].left--
			}
		}
	}
	return all
}

func (a allowance) covers(e *entry) bool {
	_, counted := a.Status.DisruptedPods[e.pod.Name]
	return !counted && a.selector.Matches(labels.Set(e.pod.Labels))
}

// exceededBy picks the pods that would break a budget if all of them went. It takes the last for the first to go.
func (all allowances) exceededBy(pods []*entry) map[*entry]bool {
	exceeding := map[*entry]bool{}
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for _, e := range slices.Backward(pods) {
		for _, a := range all[e.pod.Namespace] {
			if !a.covers(e) {
				continue
			}
			spent[a.PodDisruptionBudget]++
			if spent[a.PodDisruptionBudget] > a.left {
				exceeding[e] = true
			}
		}
	}
	return exceeding
}

// protectedFirst is the order in which pods are spared.
func (all allowances) protectedFirst(pods []*entry) []*entry {
	protected := all.exceededBy(pods)
	first := slices.DeleteFunc(slices.Clone(pods), func(e *entry) bool { return !protected[e] })
	return append(first, slices.DeleteFunc(slices.Clone(pods), func(e *entry) bool { return protected[e] })...)
}
