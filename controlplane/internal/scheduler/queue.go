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
	ledger
	entries map[types.UID]*entry
	// waiting are the pods without a node. Of these, dependent may fit once another pod is placed, and due are to be tried.
	waiting, dependent, due map[*entry]bool
	// allDue and dependentDue stand for whole sets, so that a burst of changes costs one round.
	allDue, dependentDue bool
}

// entry is a pod that holds room or waits for it.
type entry struct {
	footprint
	// node is where the ledger counts the pod: where it is bound, or else where it has been assumed, or "".
	node string
	// request is nil unless the pod waits.
	request *request
	// arrival orders the pods that were created within one second.
	arrival uint64
}

// verdict has either a node or why there is none.
type verdict struct {
	uid       types.UID
	node, why string
}

func newQueue() *queue {
	return &queue{ledger: newLedger(), entries: map[types.UID]*entry{}, waiting: map[*entry]bool{}, dependent: map[*entry]bool{}, due: map[*entry]bool{}}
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
		q.namespaces[now.Name], q.allDue = now.Labels, true
	}
}

func (q *queue) podChanged(old, now *v1.Pod) {
	uid := cache.Either(old, now).UID
	e := q.entries[uid]
	if now == nil || workload.Finished(now) || now.Spec.NodeName == "" && !needsNode(now) {
		if e != nil {
			q.leave(e)
			delete(q.entries, uid)
		}
		return
	}
	if e == nil {
		e = &entry{footprint: footprintOf(now), arrival: cache.VersionOf(now)}
		q.entries[uid] = e
		q.enter(e, now.Spec.NodeName)
		return
	}
	// An assumed pod keeps its room while its bind may still take effect.
	node := cmp.Or(now.Spec.NodeName, e.node)
	if node == e.node && sameFootprint(e.pod, now) {
		// The old version is let go of.
		e.pod = now
		return
	}
	q.leave(e)
	e.footprint = footprintOf(now)
	q.enter(e, node)
}

func sameFootprint(a, b *v1.Pod) bool {
	return a.Generation == b.Generation && (a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) && ownerOf(a) == ownerOf(b) && maps.Equal(a.Labels, b.Labels)
}

// withdraw gives up an assumption whose bind is known to have failed.
func (q *queue) withdraw(uid types.UID) {
	if e := q.entries[uid]; e != nil && e.pod.Spec.NodeName == "" {
		q.leave(e)
		q.enter(e, "")
	}
}

// enter counts a pod on a node, or with "" lets it wait.
func (q *queue) enter(e *entry, node string) {
	if e.node = node; node != "" {
		q.count(e.footprint, node, 1)
		q.dependentDue = true
		return
	}
	e.request, q.waiting[e], q.due[e] = requestOf(e.footprint), true, true
	if e.request.needsOthers() {
		q.dependent[e] = true
	}
}

func (q *queue) leave(e *entry) {
	if e.node != "" {
		q.count(e.footprint, e.node, -1)
		q.allDue = true
	}
	e.node, e.request = "", nil
	delete(q.waiting, e)
	delete(q.dependent, e)
	delete(q.due, e)
}

// schedule tries the pods that are due until none is, and assumes each that fits on its node.
func (q *queue) schedule(decide func(*v1.Pod, verdict)) {
	for round := q.takeDue(); len(round) > 0; round = q.takeDue() {
		// Where one replica has just failed, the next would too.
		failed := map[string]string{}
		for _, e := range round {
			v := verdict{uid: e.pod.UID}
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
				q.leave(e)
				q.enter(e, v.node)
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
	q.due, q.allDue, q.dependentDue = map[*entry]bool{}, false, false
	return round
}
