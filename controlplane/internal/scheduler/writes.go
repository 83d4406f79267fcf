package scheduler

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// recountEvery spaces the writes of a message in which only numbers change, as they do for every waiting pod with each new node.
const recountEvery = 10 * time.Second

// binder binds the pods that have been assumed on a node.
type binder struct{ *Scheduler }

func (b binder) Watch(enqueue func(cache.Key)) { b.enqueueBind = enqueue }

func (b binder) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	pod, v := b.resultFor(key)
	if failure != nil && v.node != "" {
		// The bind is known not to have taken effect, and the choice may be old by now.
		b.processChanges(func() { b.queue.forgetAssumed(v.uid) })
		pod, v = b.resultFor(key)
	}
	if v.node == "" {
		return reconcile.Plan{}
	}
	if len(podspec.ClaimNames(pod)) > 0 {
		if plan, bound := b.bindVolumes(pod, v.node, now); !bound {
			return plan
		}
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

// bindVolumes plans what comes before a pod's bind. It reports whether all of that is done.
func (b binder) bindVolumes(pod *v1.Pod, node string, now time.Time) (_ reconcile.Plan, bound bool) {
	var binding volumeBinding
	b.processChanges(func() {
		binding = b.queue.volumeBindingOf(pod.UID)
		if binding.impossible {
			b.queue.forgetAssumed(pod.UID)
		}
	})
	switch {
	case binding.impossible:
		// The new choice may be the same node, with other volumes.
		return reconcile.Plan{Wake: now}, false
	case len(binding.writes) == 0 && binding.external != "":
		why := fmt.Sprintf("waiting for claim %s to get its volume for node %s; kubectl describe pvc %[1]s says from where", binding.external, node)
		return explainWait(pod, why, "", now), false
	}
	return reconcile.Do(binding.writes...), binding.bound
}

// statusUpdater has each pod that fits nowhere say why, and deletes the pods that it preempts.
type statusUpdater struct{ *Scheduler }

func (e statusUpdater) Watch(enqueue func(cache.Key)) { e.enqueueStatus = enqueue }

func (e statusUpdater) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	pod, v := e.resultFor(key)
	if v.why == "" {
		return reconcile.Plan{}
	}
	if v.nomination == nil {
		return explainWait(pod, v.why, "", now)
	}
	node := v.nomination.node
	plan := explainWait(pod, v.why+"; waiting for pods of lower priority to leave node "+node, node, now)
	var marks, deletes []reconcile.Write
	for _, chosen := range v.nomination.victims {
		victim := e.pods.Get(cache.KeyOf(chosen))
		if victim == nil || victim.UID != chosen.UID || !workload.Active(victim) {
			continue
		}
		// The victim's users may have no right to know of the other pod, so it goes by its UID.
		message := fmt.Sprintf("preempted on node %s by pod %s, of priority %d", node, pod.UID, podspec.Priority(&pod.Spec))
		marks = append(marks, reconcile.Write{Verb: reconcile.UpdateStatus, Object: workload.WithCondition(victim, v1.PodCondition{
			Type:               v1.DisruptionTarget,
			Status:             v1.ConditionTrue,
			Reason:             v1.PodReasonPreemptionByScheduler,
			Message:            message,
			LastTransitionTime: metav1.NewTime(now),
		})})
		deletes = append(deletes, reconcile.Write{Verb: reconcile.Delete, Object: victim, Event: &reconcile.Event{About: victim, Reason: "Preempted", Message: message}})
	}
	return plan.Then(marks...).Then(deletes...)
}

func explainWait(pod *v1.Pod, why, nominated string, now time.Time) reconcile.Plan {
	old := workload.Condition(pod, v1.PodScheduled)
	sameNomination := pod.Status.NominatedNodeName == nominated
	if sameNomination && old.Message == why {
		return reconcile.Plan{}
	}
	if age := now.Sub(old.LastProbeTime.Time); sameNomination && age >= 0 && age < recountEvery && withoutDigits(old.Message) == withoutDigits(why) {
		return reconcile.Plan{Wake: old.LastProbeTime.Add(recountEvery)}
	}
	explained := workload.WithCondition(pod, v1.PodCondition{
		Type:               v1.PodScheduled,
		Status:             v1.ConditionFalse,
		Reason:             v1.PodReasonUnschedulable,
		Message:            why,
		LastProbeTime:      metav1.NewTime(now),
		LastTransitionTime: metav1.NewTime(now),
	})
	explained.Status.NominatedNodeName = nominated
	return reconcile.Do(reconcile.Write{Verb: reconcile.UpdateStatus, Object: explained, Event: &reconcile.Event{
		About:   pod,
		Warning: true,
		Reason:  "FailedScheduling",
		Message: why,
	}})
}

func withoutDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}
