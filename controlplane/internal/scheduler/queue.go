package scheduler

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
}

// result has either a node or why there is none.
type result struct {
	uid       types.UID
	node, why string
}

func newQueue() *queue {
	return &queue{
		clusterCache: newClusterCache(),
		entries:      map[types.UID]*entry{},
		waiting:      map[*entry]bool{},
		dependent:    map[*entry]bool{},
		due:          map[*entry]bool{},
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
		return
	}
	q.removeEntry(e)
	e.podInfo = podInfoOf(now)
	q.addEntry(e, node)
}

func samePodInfo(a, b *v1.Pod) bool {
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
	if node != "" {
		q.count(e.podInfo, node, 1)
		q.dependentDue = true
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
		q.allDue = true
	}
	e.node = ""
	e.request = nil
	delete(q.waiting, e)
	delete(q.dependent, e)
	delete(q.due, e)
}

// schedule tries the pods that are due until none is, and assumes each that fits on its node.
func (q *queue) schedule(decide func(*v1.Pod, result)) {
	for round := q.takeDue(); len(round) > 0; round = q.takeDue() {
		// Where one replica has just failed, the next would too.
		failed := map[string]string{}
		for _, e := range round {
			v := result{uid: e.pod.UID}
			if len(failed) > 0 {
				v.why = failed[e.request.classKey()]
			}
			if v.why == "" {
				v.node, v.why = q.choose(e.request)
			}
			if v.node == "" {
				failed[e.request.classKey()] = v.why
			} else {
				clear(failed)
				q.removeEntry(e)
				q.addEntry(e, v.node)
			}
			decide(e.pod, v)
		}
	}
}

func (q *queue) takeDue() []*entry {
	if q.allDue {
		maps.Copy(q.due, q.waiting)
	} else if q.dependentDue {
		maps.Copy(q.due, q.dependent)
	}
	round := slices.SortedFunc(maps.Keys(q.due), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(podspec.Priority(&b.pod.Spec), podspec.Priority(&a.pod.Spec)),
			a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), cmp.Compare(a.arrival, b.arrival))
	})
	q.due = map[*entry]bool{}
	q.allDue = false
	q.dependentDue = false
	return round
}
