package nodelifecycle

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// evictor removes the pods that may no longer stay on their node.
type evictor struct {
	state   *cache.State
	policy  Policy
	monitor *monitor

	mu     sync.Mutex
	clocks map[string]clocks
	// holding are the nodes with a lost pod that waits on its owner's account.
	holding map[string]bool
	// turn is the one node that may lose pods for not being ready, until turnEnds.
	turn     string
	turnEnds time.Time
}

// clocks say since when each of a node's pods has been in a situation.
type clocks map[situation]time.Time

type situation struct {
	pod types.UID
	// what is a user's taint, or one of those below, which no taint can be taken for.
	what string
}

const (
	// unready is one situation, so a node that goes from not ready to silent does not start over.
	unready   = "node not ready"
	stopping  = "stop not confirmed"
	lingering = "marked and not deleted"
)

// round is the making of one plan. A clock that it does not read is dropped.
type round struct {
	*evictor
	node                         *v1.Node
	now                          time.Time
	before, after                clocks
	plan                         reconcile.Plan
	checks, marks, ends, unmarks []reconcile.Write
}

func isUsers(taint v1.Taint) bool { return taint.Effect == v1.TaintEffectNoExecute && !managed(taint) }

func evicts(node *v1.Node) bool {
	return unreadyTaint(node) != nil || slices.ContainsFunc(node.Spec.Taints, isUsers)
}

func (e *evictor) Watch(due func(cache.Key)) {
	e.monitor.release = due
	watchNodes(e.state, evicts, due)
	e.watchPromises(due)
	e.state.Pods.Subscribe(func(old, now *v1.Pod) {
		if old != nil && markedOnly(old) || now != nil && markedOnly(now) {
			due(cache.Key{Name: cache.Either(old, now).Spec.NodeName})
		}
	})
}

func (e *evictor) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.holding, key.Name)
	node := e.state.Nodes.Get(key)
	if node == nil {
		delete(e.clocks, key.Name)
		return reconcile.Plan{}
	}
	r := round{evictor: e, node: node, now: now, before: e.clocks[key.Name], after: clocks{}}
	for _, pod := range e.state.Pods.OnNode(node.Name) {
		// A finished pod needs no replacement, and stays for its logs and its owner's count.
		if workload.Finished(pod) && pod.DeletionTimestamp == nil {
			continue
		}
		if r.outOfService(pod) {
			r.writeOff(pod)
			continue
		}
		ends := len(r.ends)
		if taint := r.expiredTaint(pod); taint != nil && pod.DeletionTimestamp == nil {
			r.evict(pod, "evicted from node "+node.Name+" by its taint "+taint.ToString())
		} else if r.outstayedUnready(pod) {
			r.leaveUnready(pod)
		}
		if spared := len(r.ends) == ends; spared && markedOnly(pod) {
			r.unmark(pod)
		}
	}
	e.clocks[key.Name] = r.after
	return r.plan.Then(r.checks...).Then(r.marks...).Then(r.ends...).Then(r.unmarks...)
}

// since starts the clock of a situation, unless it runs.
func (r *round) since(pod *v1.Pod, what string) time.Time {
	key := situation{pod.UID, what}
	began, running := r.before[key]
	if !running {
		began = r.now
	}
	r.after[key] = began
	return began
}

// reached has the plan made again at a time that is still to come.
func (r *round) reached(at time.Time) bool {
	if r.now.Before(at) {
		r.plan = r.plan.WakeAt(at)
		return false
	}
	return true
}

// expiredTaint returns a user's taint that the pod tolerates no longer, or nil.
func (r *round) expiredTaint(pod *v1.Pod) *v1.Taint {
	for _, taint := range r.node.Spec.Taints {
		if stay, limited := r.policy.stayUnder(taint, pod); isUsers(taint) && limited && r.reached(r.since(pod, taint.ToString()).Add(stay)) {
			return &taint
		}
	}
	return nil
}

func (r *round) outstayedUnready(pod *v1.Pod) bool {
	taint := unreadyTaint(r.node)
	if taint == nil {
		return false
	}
	since := r.since(pod, unready)
	stay, limited := r.policy.stayUnder(*taint, pod)
	if !limited {
		return false
	}
	calm, cleared := r.monitor.clearance(r.node)
	// After a start or a general outage, every node has a grace period in which to report.
	end := latest(since.Add(stay), calm.Add(max(stay, r.policy.GracePeriod)))
	if r.silent() {
		// Its Lease may show that it is back before its status does.
		end = latest(end, r.monitor.silentFrom(r.node.Name))
	}
	return cleared && r.reached(end)
}

func (r *round) silent() bool { return readiness(r.node) == v1.ConditionUnknown }

func (r *round) leaveUnready(pod *v1.Pod) {
	message := "evicted from node " + r.node.Name + ", which is not ready"
	if r.silent() {
		message = "evicted from node " + r.node.Name + ", which has gone silent; the pod may still run there"
	}
	switch {
	case pod.DeletionTimestamp == nil:
		if r.takeTurn() {
			r.evict(pod, message)
		}
	case r.silent() && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0:
		// It may have been deleted by someone else, who waits for the node in vain.
		r.mark(pod, message)
		if r.policy.Force && r.reached(r.since(pod, stopping).Add(seconds(pod.DeletionGracePeriodSeconds, maxUnconfirmedStop))) {
			r.giveUpOn(pod)
		}
	}
}

// giveUpOn removes a pod that may still run, unless it would then run twice against its owner's promise.
func (r *round) giveUpOn(pod *v1.Pod) {
	promise := r.promiseFor(pod)
	if promise.AtMostOne {
		return
	}
	if promise.Missing != nil {
		r.checks = append(r.checks, reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: promise.Missing})
	}
	r.force(pod, "removed without word from node "+r.node.Name+" that it has stopped")
}

func (r *round) force(pod *v1.Pod, message string) {
	r.ends = append(r.ends, reconcile.Write{Verb: reconcile.Delete, Object: pod, Deletion: reconcile.Deletion{Force: true}, Note: &reconcile.Note{
		About: pod, Warning: true, Reason: "ForceDeleted", Message: message,
	}})
}

func (r *round) takeTurn() bool {
	if !r.now.Before(r.turnEnds) {
		r.turn, r.turnEnds = r.node.Name, r.now.Add(r.policy.EvictionInterval)
	}
	return r.turn == r.node.Name || r.reached(r.turnEnds)
}

func (r *round) evict(pod *v1.Pod, message string) {
	r.mark(pod, message)
	r.ends = append(r.ends, reconcile.Write{Verb: reconcile.Delete, Object: pod, Note: &reconcile.Note{
		About: pod, Warning: true, Reason: "TaintManagerEviction", Message: message, FailureReason: "FailedEviction",
	}})
}
