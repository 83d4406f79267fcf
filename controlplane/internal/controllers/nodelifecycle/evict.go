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
	timers map[string]timers
	// holding are the nodes with a lost pod that is kept for its owner's sake.
	holding map[string]bool
	// evictingNode is the one node that may lose pods for not being ready, until evictingUntil.
	evictingNode  string
	evictingUntil time.Time
}

// timers say since when each of a node's pods has been in a state that has a time limit.
type timers map[timerKey]time.Time

type timerKey struct {
	pod types.UID
	// what is a user's taint, or one of those below, which no taint can be taken for.
	what string
}

const (
	// unready is one state, so a node that goes from not ready to silent does not start over.
	unready   = "node not ready"
	stopping  = "stop not confirmed"
	lingering = "marked and not deleted"
)

// evictionPass is the making of one plan. A timer that it does not read is dropped.
type evictionPass struct {
	*evictor
	node                            *v1.Node
	now                             time.Time
	before, after                   timers
	plan                            reconcile.Plan
	checks, marks, deletes, unmarks []reconcile.Write
}

func isUserNoExecute(taint v1.Taint) bool {
	return taint.Effect == v1.TaintEffectNoExecute && !managed(taint)
}

func evicts(node *v1.Node) bool {
	return unreadyTaint(node) != nil || slices.ContainsFunc(node.Spec.Taints, isUserNoExecute)
}

func (e *evictor) Watch(enqueue func(cache.Key)) {
	e.monitor.release = enqueue
	watchNodes(e.state, evicts, enqueue)
	e.watchReplacementPolicies(enqueue)
	e.state.Pods.Subscribe(func(old, now *v1.Pod) {
		if old != nil && markedOnly(old) || now != nil && markedOnly(now) {
			enqueue(cache.Key{Name: cache.Either(old, now).Spec.NodeName})
		}
	})
}

func (e *evictor) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.holding, key.Name)
	node := e.state.Nodes.Get(key)
	if node == nil {
		delete(e.timers, key.Name)
		return reconcile.Plan{}
	}
	r := evictionPass{evictor: e, node: node, now: now, before: e.timers[key.Name], after: timers{}}
	for _, pod := range e.state.Pods.OnNode(node.Name) {
		// A finished pod needs no replacement, and stays for its logs and its owner's count.
		if workload.Finished(pod) && pod.DeletionTimestamp == nil {
			continue
		}
		if r.outOfService(pod) {
			r.failAndForceDelete(pod)
			continue
		}
		deletes := len(r.deletes)
		if taint := r.expiredTaint(pod); taint != nil && pod.DeletionTimestamp == nil {
			r.evict(pod, "evicted from node "+node.Name+" by its taint "+taint.ToString())
		} else if r.unreadyTolerationExpired(pod) {
			r.evictFromUnready(pod)
		}
		if spared := len(r.deletes) == deletes; spared && markedOnly(pod) {
			r.unmark(pod)
		}
	}
	e.timers[key.Name] = r.after
	return r.plan.Then(r.checks...).Then(r.marks...).Then(r.deletes...).Then(r.unmarks...)
}

// since starts one of a pod's timers, unless it runs.
func (r *evictionPass) since(pod *v1.Pod, what string) time.Time {
	key := timerKey{pod.UID, what}
	began, running := r.before[key]
	if !running {
		began = r.now
	}
	r.after[key] = began
	return began
}

// reached has the plan made again at a time that is still to come.
func (r *evictionPass) reached(at time.Time) bool {
	if r.now.Before(at) {
		r.plan = r.plan.WakeAt(at)
		return false
	}
	return true
}

// expiredTaint returns a user's taint that the pod tolerates no longer, or nil.
func (r *evictionPass) expiredTaint(pod *v1.Pod) *v1.Taint {
	for _, taint := range r.node.Spec.Taints {
		if stay, limited := r.policy.tolerationTime(taint, pod); isUserNoExecute(taint) && limited && r.reached(r.since(pod, taint.ToString()).Add(stay)) {
			return &taint
		}
	}
	return nil
}

func (r *evictionPass) unreadyTolerationExpired(pod *v1.Pod) bool {
	taint := unreadyTaint(r.node)
	if taint == nil {
		return false
	}
	since := r.since(pod, unready)
	stay, limited := r.policy.tolerationTime(*taint, pod)
	if !limited {
		return false
	}
	anyReadySince, cleared := r.monitor.mayEvict(r.node)
	// After a start or a general outage, every node has a grace period in which to report.
	end := latest(since.Add(stay), anyReadySince.Add(max(stay, r.policy.GracePeriod)))
	if r.silent() {
		// Its Lease may show that it is back before its status does.
		end = latest(end, r.monitor.silentFrom(r.node.Name))
	}
	return cleared && r.reached(end)
}

func (r *evictionPass) silent() bool { return readiness(r.node) == v1.ConditionUnknown }

func (r *evictionPass) evictFromUnready(pod *v1.Pod) {
	message := "evicted from node " + r.node.Name + ", which is not ready"
	if r.silent() {
		message = "evicted from node " + r.node.Name + ", which has gone silent; the pod may still run there"
	}
	switch {
	case pod.DeletionTimestamp == nil:
		if r.acquireEvictionSlot() {
			r.evict(pod, message)
		}
	case r.silent() && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0:
		// It may have been deleted by someone else, who waits for the node in vain.
		r.mark(pod, message)
		if r.policy.Force && r.reached(r.since(pod, stopping).Add(seconds(pod.DeletionGracePeriodSeconds, maxUnconfirmedStop))) {
			r.forceDeleteIfAllowed(pod)
		}
	}
}

// forceDeleteIfAllowed removes a pod that may still run, unless it would then run twice against its owner's limit of one.
func (r *evictionPass) forceDeleteIfAllowed(pod *v1.Pod) {
	replacement := r.replacementPolicyOf(pod)
	if replacement.AtMostOne {
		return
	}
	if replacement.Missing != nil {
		r.checks = append(r.checks, reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: replacement.Missing})
	}
	r.force(pod, "removed without word from node "+r.node.Name+" that it has stopped")
}

func (r *evictionPass) force(pod *v1.Pod, message string) {
	r.deletes = append(r.deletes, reconcile.Write{Verb: reconcile.Delete, Object: pod, Deletion: reconcile.Deletion{Force: true}, Event: &reconcile.Event{
		About:   pod,
		Warning: true,
		Reason:  "ForceDeleted",
		Message: message,
	}})
}

func (r *evictionPass) acquireEvictionSlot() bool {
	if !r.now.Before(r.evictingUntil) {
		r.evictingNode = r.node.Name
		r.evictingUntil = r.now.Add(r.policy.EvictionInterval)
	}
	return r.evictingNode == r.node.Name || r.reached(r.evictingUntil)
}

func (r *evictionPass) evict(pod *v1.Pod, message string) {
	r.mark(pod, message)
	r.deletes = append(r.deletes, reconcile.Write{Verb: reconcile.Delete, Object: pod, Event: &reconcile.Event{
		About:         pod,
		Warning:       true,
		Reason:        "TaintManagerEviction",
		Message:       message,
		FailureReason: "FailedEviction",
	}})
}
