package scheduler

import (
	"strings"
	"time"
	"unicode"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// recountEvery spaces the writes of a message in which only numbers change, as they do for every waiting pod with each new node.
const recountEvery = 10 * time.Second

// binder binds the pods that have been assumed on a node.
type binder struct{ *Scheduler }

func (b binder) Watch(enqueue func(cache.Key)) { b.enqueueBind = enqueue }

func (b binder) Plan(key cache.Key, _ time.Time, failure *reconcile.Failure) reconcile.Plan {
	pod, v := b.resultFor(key)
	if failure != nil && v.node != "" {
		// The bind is known not to have taken effect, and the choice may be old by now.
		b.processChanges(func() { b.queue.forgetAssumed(v.uid) })
		pod, v = b.resultFor(key)
	}
	if v.node == "" {
		return reconcile.Plan{}
	}
	bound := *pod
	bound.Spec.NodeName = v.node
	return reconcile.Do(reconcile.Write{Verb: reconcile.Bind, Object: &bound, Event: &reconcile.Event{
		About:         pod,
		Reason:        "Scheduled",
		Message:       "assigned to node " + v.node,
		FailureReason: "FailedScheduling",
	}})
}

// statusUpdater has each pod that fits nowhere say why.
type statusUpdater struct{ *Scheduler }

func (e statusUpdater) Watch(enqueue func(cache.Key)) { e.enqueueStatus = enqueue }

func (e statusUpdater) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	pod, v := e.resultFor(key)
	if v.why == "" {
		return reconcile.Plan{}
	}
	old := workload.Condition(pod, v1.PodScheduled)
	if old.Message == v.why {
		return reconcile.Plan{}
	}
	if age := now.Sub(old.LastProbeTime.Time); age >= 0 && age < recountEvery && withoutDigits(old.Message) == withoutDigits(v.why) {
		return reconcile.Plan{Wake: old.LastProbeTime.Add(recountEvery)}
	}
	explained := workload.WithCondition(pod, v1.PodCondition{
		Type:               v1.PodScheduled,
		Status:             v1.ConditionFalse,
		Reason:             v1.PodReasonUnschedulable,
		Message:            v.why,
		LastProbeTime:      metav1.NewTime(now),
		LastTransitionTime: metav1.NewTime(now),
	})
	return reconcile.Do(reconcile.Write{Verb: reconcile.UpdateStatus, Object: explained, Event: &reconcile.Event{
		About:   pod,
		Warning: true,
		Reason:  "FailedScheduling",
		Message: v.why,
	}})
}

func withoutDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}
