package scheduler

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
)

// maxCandidates bounds the search on a large cluster.
const maxCandidates = 100

// nomination is the node that a waiting pod will have once pods of lower priority have left. It never changes once it is made.
type nomination struct {
	node string
	// victims are the pods that have to be told to.
	victims []*v1.Pod
}

// candidate is a node with the fewest and least pods that must leave it.
type candidate struct {
	node    *nodeInfo
	victims []*entry
	// violations counts those of them that a PodDisruptionBudget does not allow.
	violations int
}

func (e *entry) priority() int32 { return podspec.Priority(&e.pod.Spec) }

// victimsOf has the pods that these have chosen, whether or not their deletion shows yet.
func victimsOf(nominees ...*entry) sets.Set[types.UID] {
	victims := sets.New[types.UID]()
	for _, nominee := range nominees {
		for _, victim := range ptr.Deref(nominee.nomination, nomination{}).victims {
			victims.Insert(victim.UID)
		}
	}
	return victims
}

// preempt nominates a node for a pod that fits on none, if it can. One that it has stays, as long as that will do.
//
// Whether it does depends only on the nominees before it in turn. Otherwise two could undo each other's choice without end.
func (q *queue) preempt(e *entry) {
	if !q.mayPreempt(e) {
		q.nominate(e, nil)
		return
	}
	nominees := q.nomineesBefore(e)
	if e.nomination != nil {
		if s := q.nodeInfos[e.nomination.node]; s != nil && s.node != nil {
			if kept := q.candidateOn(s, e, nominees[s.name], nil); kept != nil && len(kept.victims) == 0 {
				return
			}
		}
		q.nominate(e, nil)
	}
	var best *candidate
	budgets, found := q.allowances(), 0
	for _, s := range q.nodes {
		next := q.candidateOn(s, e, nominees[s.name], budgets)
		if next == nil {
			continue
		}
		if best == nil || next.before(best) {
			best = next
		}
		found++
		if found >= maxCandidates && best.violations == 0 {
			break
		}
	}
	q.nominate(e, best)
}

func (q *queue) mayPreempt(e *entry) bool {
	if ptr.Deref(e.pod.Spec.PreemptionPolicy, v1.PreemptLowerPriority) == v1.PreemptNever {
		return false
	}
	for priority := range q.priorities {
		if priority < e.priority() {
			return true
		}
	}
	return false
}

// nominate takes nil for no node. The victims of an earlier nomination are spared, unless their deletion has begun.
func (q *queue) nominate(e *entry, chosen *candidate) {
	if e.nomination == nil && chosen == nil {
		return
	}
	// What is reserved changes for every other pod.
	q.allDue = true
	e.nomination = nil
	delete(q.nominees, e)
	if chosen == nil {
		return
	}
	e.nomination = &nomination{node: chosen.node.name}
	q.nominees[e] = true
	for _, victim := range chosen.victims {
		e.nomination.victims = append(e.nomination.victims, victim.pod)
	}
}

// nomineesBefore has, by node, the pods whose place a pod may not take.
func (q *queue) nomineesBefore(e *entry) map[string][]*entry {
	if len(q.nominees) == 0 {
		return nil
	}
	byNode := map[string][]*entry{}
	for other := range q.nominees {
		// Between two nominees the order decides, or each would wait for the other's victims too.
		if e.nomination == nil && other.priority() >= e.priority() || e.nomination != nil && compareTurns(other, e) < 0 {
			byNode[other.nomination.node] = append(byNode[other.nomination.node], other)
		}
	}
	return byNode
}

// reservedFor lists the nodes on which a pod would fit only at a nominee's cost.
func (q *queue) reservedFor(e *entry) map[*nodeInfo]bool {
	var reserved map[*nodeInfo]bool
	for name, nominees := range q.nomineesBefore(e) {
		if s := q.nodeInfos[name]; s != nil && s.node != nil && !q.fitsBeside(e.request, s, nominees) {
			if reserved == nil {
				reserved = map[*nodeInfo]bool{}
			}
			reserved[s] = true
		}
	}
	return reserved
}

func (q *queue) countAll(entries []*entry, s *nodeInfo, sign int) {
	for _, e := range entries {
		q.count(e.podInfo, s.name, sign)
	}
}

func (q *queue) fitsBeside(r *request, s *nodeInfo, nominees []*entry) bool {
	q.countAll(nominees, s, 1)
	defer q.countAll(nominees, s, -1)
	return q.fits(r, s)
}

// candidateOn takes every pod of lower priority off a node, and puts back those with which the pod still fits.
// It returns nil if the pod does not fit even then, and leaves the cache as it was.
func (q *queue) candidateOn(s *nodeInfo, e *entry, nominees []*entry, budgets allowances) *candidate {
	lower := q.preemptible(s, e)
	if len(lower) == 0 {
		return nil
	}
	// A nominee may never come, so the pod must fit both with and without it.
	fits := func() bool {
		return q.fits(e.request, s) && (len(nominees) == 0 || q.fitsBeside(e.request, s, nominees))
	}
	q.countAll(lower, s, -1)
	if !fits() {
		q.countAll(lower, s, 1)
		return nil
	}
	chosen := victimsOf(nominees...).Union(victimsOf(e))
	leaving := func(other *entry) bool { return other.pod.DeletionTimestamp != nil || chosen.Has(other.pod.UID) }
	removed := slices.DeleteFunc(slices.Clone(lower), func(other *entry) bool { return !leaving(other) })
	staying := slices.DeleteFunc(lower, leaving)
	result := &candidate{node: s}
	for _, other := range budgets.protectedFirst(staying) {
		q.count(other.podInfo, s.name, 1)
		if !fits() {
			q.count(other.podInfo, s.name, -1)
			result.victims = append(result.victims, other)
		}
	}
	q.countAll(slices.Concat(removed, result.victims), s, 1)
	result.violations = len(budgets.exceededBy(result.victims))
	return result
}

// preemptible lists a node's pods of lower priority, the most important first.
func (q *queue) preemptible(s *nodeInfo, e *entry) []*entry {
	if !e.request.selects(s) || e.request.untoleratedTaint(s) != nil {
		return nil
	}
	lower := slices.DeleteFunc(slices.Collect(maps.Keys(q.placed[s.name])), func(other *entry) bool {
		// Deleting a mirror pod stops nothing.
		_, mirror := other.pod.Annotations[v1.MirrorPodAnnotationKey]
		return mirror || other.priority() >= e.priority()
	})
	slices.SortFunc(lower, compareTurns)
	return lower
}

// before prefers the fewest broken budgets, then the least important victims, and then the fewest.
func (c *candidate) before(other *candidate) bool {
	return cmp.Or(c.violations-other.violations, cmp.Compare(c.highestPriority(), other.highestPriority()), len(c.victims)-len(other.victims)) < 0
}

// highestPriority is lowest without victims.
func (c *candidate) highestPriority() int64 {
	highest := int64(-1 << 32)
	for _, victim := range c.victims {
		highest = max(highest, int64(victim.priority()))
	}
	return highest
}
