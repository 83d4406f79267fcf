package scheduler

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// queue decides which pods to try, and in what order. It has no clock: only a change makes a pod due again.
type queue struct {
	clusterCache
	entries map[types.UID]*entry
	// waiting are the pods without a node. Of these, dependent may fit once another pod is placed, and due are to be tried.
	waiting, dependent, due map[*entry]bool
	// allDue and dependentDue stand for whole sets, so that a burst of changes costs one round.
	allDue, dependentDue bool

	// placed has the pods of each node, and priorities counts them all by theirs.
	placed     map[string]map[*entry]bool
	priorities map[int32]int
	nominees   map[*entry]bool
	// budgets are by namespace and name.
	budgets map[string]map[string]budgetInfo

	// unboundUsers has, by claim, the pods that name it and that the store shows without a node.
	unboundUsers map[cache.Key]map[*entry]bool
	// resumeBinding is called for an assumed pod when one of its claims or volumes has changed.
	resumeBinding func(pod cache.Key)
}

// entry is a pod that is counted on a node, or waits for one.
type entry struct {
	podInfo
	// node is where the cache counts the pod: where it is bound, or else where it has been assumed, or "".
	node string
	// request is nil unless the pod waits.
	request *request
	// arrival orders the pods that were created within one second.
	arrival uint64
	// nomination is nil unless the pod waits for others to leave.
	nomination *nomination
}

// result has either a node or why there is none.
type result struct {
	uid       types.UID
	node, why string
	// nomination can go with why.
	nomination *nomination
}

func newQueue() *queue {
	return &queue{
		clusterCache:  newClusterCache(),
		entries:       map[types.UID]*entry{},
		waiting:       map[*entry]bool{},
		dependent:     map[*entry]bool{},
		due:           map[*entry]bool{},
		placed:        map[string]map[*entry]bool{},
		priorities:    map[int32]int{},
		nominees:      map[*entry]bool{},
		budgets:       map[string]map[string]budgetInfo{},
		unboundUsers:  map[cache.Key]map[*entry]bool{},
		resumeBinding: func(cache.Key) {},
	}
}

// needsNode reports whether a pod is this scheduler's to place now.
func needsNode(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Spec.SchedulerName == v1.DefaultSchedulerName && len(pod.Spec.SchedulingGates) == 0 && workload.Active(pod)
}

func (q *queue) nodeChanged(old, now *v1.Node) {
	if q.setNode(cache.Either(old, now).Name, now) {
		q.allDue = true
	}
}

func (q *queue) namespaceChanged(old, now *v1.Namespace) {
	if now == nil {
		delete(q.namespaces, old.Name)
	} else if !maps.Equal(q.namespaces[now.Name], now.Labels) {
		q.namespaces[now.Name] = now.Labels
		q.allDue = true
	}
}

func (q *queue) podChanged(old, now *v1.Pod) {
	uid := cache.Either(old, now).UID
	e := q.entries[uid]
	if now == nil || workload.Finished(now) || now.Spec.NodeName == "" && !needsNode(now) {
		if e != nil {
			q.nominate(e, nil)
			q.removeEntry(e)
			delete(q.entries, uid)
		}
		return
	}
	if e == nil {
		e = &entry{podInfo: podInfoOf(now), arrival: cache.VersionOf(now)}
		q.entries[uid] = e
		q.addEntry(e, now.Spec.NodeName)
		return
	}
	// An assumed pod stays counted while its bind may still take effect.
	node := cmp.Or(now.Spec.NodeName, e.node)
	if node == e.node && samePodInfo(e.pod, now) {
		// This frees the old version.
		e.pod = now
		if now.Spec.NodeName != "" {
			q.forgetUnboundUser(e)
		}
		return
	}
	q.removeEntry(e)
	e.podInfo = podInfoOf(now)
	q.addEntry(e, node)
}

func samePodInfo(a, b *v1.Pod) bool {
	// The end of a resize changes only the status.
	if b.Generation > 1 && !apifield.Equal(podspec.Held(a), podspec.Held(b)) {
		return false
	}
	return a.Generation == b.Generation && (a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) && ownerOf(a) == ownerOf(b) && maps.Equal(a.Labels, b.Labels)
}

// forgetAssumed gives up an assumption whose bind is known to have failed.
func (q *queue) forgetAssumed(uid types.UID) {
	if e := q.entries[uid]; e != nil && e.pod.Spec.NodeName == "" {
		q.removeEntry(e)
		q.addEntry(e, "")
	}
}

// addEntry counts a pod on a node, or with "" lets it wait.
func (q *queue) addEntry(e *entry, node string) {
	e.node = node
	if e.pod.Spec.NodeName == "" {
		for _, claim := range e.claims {
			addTo(q.unboundUsers, claim, e, true)
		}
	}
	if node != "" {
		q.nominate(e, nil)
		q.count(e.podInfo, node, 1)
		addTo(q.placed, node, e, true)
		adjust(q.priorities, e.priority(), 1)
		q.dependentDue = true
		for nominee := range q.nominees {
			if nominee.nomination.node == node {
				q.due[nominee] = true
			}
		}
		return
	}
	e.request = requestOf(e.podInfo)
	q.waiting[e] = true
	q.due[e] = true
	if e.request.needsOthers() {
		q.dependent[e] = true
	}
}

func (q *queue) removeEntry(e *entry) {
	if e.node != "" {
		q.count(e.podInfo, e.node, -1)
		removeFrom(q.placed, e.node, e)
		adjust(q.priorities, e.priority(), -1)
		q.allDue = true
	}
	q.forgetUnboundUser(e)
	e.node = ""
	e.request = nil
	delete(q.waiting, e)
	delete(q.dependent, e)
	delete(q.due, e)
}

func (q *queue) forgetUnboundUser(e *entry) {
	for _, claim := range e.claims {
		removeFrom(q.unboundUsers, claim, e)
	}
}

// schedule tries the pods that are due until none is, and assumes each that fits on its node.
func (q *queue) schedule(decide func(*v1.Pod, result)) {
	for round := q.takeDue(); len(round) > 0; round = q.takeDue() {
		// Where one replica has just failed, the next would too.
		failed := map[string]string{}
		for _, e := range round {
			v := result{uid: e.pod.UID}
			if len(failed) > 0 && e.nomination == nil {
				v.why = failed[e.request.classKey()]
			}
			if v.why == "" {
				v = q.try(e)
			}
			if v.node == "" && v.nomination == nil {
				failed[e.request.classKey()] = v.why
			} else {
				clear(failed)
			}
			decide(e.pod, v)
		}
	}
}

func (q *queue) try(e *entry) result {
	v := result{uid: e.pod.UID}
	v.node, v.why = q.choose(e.request, q.reservedFor(e))
	if v.node == "" {
		q.preempt(e)
		v.nomination = e.nomination
		return v
	}
	q.assumeVolumes(e.podInfo, v.node)
	q.removeEntry(e)
	q.addEntry(e, v.node)
	return v
}

// compareTurns puts the higher priority first, and then the older pod.
func compareTurns(a, b *entry) int {
	return cmp.Or(cmp.Compare(b.priority(), a.priority()), a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time),
		cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.pod.UID, b.pod.UID))
}

func (q *queue) takeDue() []*entry {
	if q.allDue {
		maps.Copy(q.due, q.waiting)
	} else if q.dependentDue {
		maps.Copy(q.due, q.dependent)
	}
	round := slices.SortedFunc(maps.Keys(q.due), compareTurns)
	q.due = map[*entry]bool{}
	q.allDue = false
	q.dependentDue = false
	return round
}
