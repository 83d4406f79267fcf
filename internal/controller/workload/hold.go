package workload

import (
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// ConditionReplicaFailure is true while an owner cannot have its pods. In Kubernetes, StatefulSets and DaemonSets lack it.
const ConditionReplicaFailure = "ReplicaFailure"

// The reasons of a Hold for a write that the API has refused.
const (
	reasonFailedCreate = "FailedCreate"
	reasonFailedDelete = "FailedDelete"
)

// Hold says why an owner does not have its pods. It is zero if nothing is wrong.
type Hold struct{ Reason, Message string }

// HoldOf is zero unless a create or a delete has been refused.
func HoldOf(failure *reconcile.Failure) Hold {
	switch {
	case failure == nil:
	case failure.Verb == reconcile.Create:
		return Hold{reasonFailedCreate, failure.Err.Error()}
	case failure.Verb == reconcile.Delete:
		return Hold{reasonFailedDelete, failure.Err.Error()}
	}
	return Hold{}
}

// Warning is nil for the zero Hold, and for a refused write, which has an Event of its own.
func (h Hold) Warning(about cache.Object) *reconcile.Event {
	if h.Reason == "" || h.ofWrite() {
		return nil
	}
	return &reconcile.Event{About: about, Warning: true, Reason: h.Reason, Message: h.Message}
}

func (h Hold) ofWrite() bool { return h.Reason == reasonFailedCreate || h.Reason == reasonFailedDelete }

// Announce is for an Event that goes with no write. Nothing is recorded about an object that has gone.
func Announce(event *reconcile.Event) []reconcile.Write {
	if event == nil {
		return nil
	}
	return []reconcile.Write{{Verb: reconcile.Confirm, Object: event.About, Event: event}}
}

// ReplicaFailure is that condition, in a form common to all kinds. It is zero while the condition is absent.
type ReplicaFailure struct {
	Hold
	Since metav1.Time
}

// next returns the condition that reports a hold. A refused write keeps its first message, as later ones differ in the pod's name.
func (f ReplicaFailure) next(hold Hold, now time.Time) ReplicaFailure {
	switch {
	case hold.Reason == "":
		return ReplicaFailure{}
	case hold.Reason != f.Reason:
		return ReplicaFailure{hold, metav1.NewTime(now).Rfc3339Copy()}
	case hold.ofWrite():
		return f
	}
	return ReplicaFailure{hold, f.Since}
}

// OwnerCondition is a condition of one of the kinds that have a ReplicaFailure.
type OwnerCondition interface {
	appsv1.ReplicaSetCondition | appsv1.StatefulSetCondition | appsv1.DaemonSetCondition
}

// common gives each of those types the Go type of the first, as they differ only in the type of one string.
func common[C OwnerCondition](condition C) (converted appsv1.ReplicaSetCondition) {
	convertFields(reflect.ValueOf(condition), reflect.ValueOf(&converted).Elem())
	return converted
}

func convertFields(from, to reflect.Value) {
	for member, value := range to.Fields() {
		value.Set(from.FieldByName(member.Name).Convert(member.Type))
	}
}

func isReplicaFailure[C OwnerCondition](condition C) bool {
	return common(condition).Type == ConditionReplicaFailure
}

// ReplicaFailureIn finds it among an owner's conditions.
func ReplicaFailureIn[C OwnerCondition](conditions []C) ReplicaFailure {
	i := slices.IndexFunc(conditions, isReplicaFailure)
	if i < 0 {
		return ReplicaFailure{}
	}
	found := common(conditions[i])
	return ReplicaFailure{Hold{found.Reason, found.Message}, found.LastTransitionTime}
}

// Report returns an owner's conditions with a hold, and the Event that goes with their write if the hold is new.
func Report[C OwnerCondition](owner cache.Object, conditions []C, hold Hold, now time.Time) ([]C, *reconcile.Event) {
	before := ReplicaFailureIn(conditions)
	next := before.next(hold, now)
	if next == before {
		return conditions, nil
	}
	conditions = slices.DeleteFunc(slices.Clone(conditions), isReplicaFailure)
	if next.Reason == "" {
		return conditions, nil
	}
	var condition C
	convertFields(reflect.ValueOf(appsv1.ReplicaSetCondition{
		Type:               ConditionReplicaFailure,
		Status:             v1.ConditionTrue,
		LastTransitionTime: next.Since,
		Reason:             next.Reason,
		Message:            next.Message,
	}), reflect.ValueOf(&condition).Elem())
	return append(conditions, condition), hold.Warning(owner)
}
