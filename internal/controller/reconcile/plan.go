// Package reconcile runs controllers. A controller reads the cluster's state and returns a plan, and counts nothing.
//
// One rule makes that safe: a key is planned again only when the outcome of each of its last writes is known,
// and the state shows it. See Syncer.
package reconcile

import (
	"time"

	"berth/internal/controller/cache"
)

// KeyedController keeps objects as they should be. K names what one plan is about.
type KeyedController[K comparable] interface {
	// Watch subscribes to the state, and calls enqueue with each key whose plan may have changed.
	Watch(enqueue func(K))
	// Plan makes no call. It is never called for one key twice at once. failure is how that key's last plan ended, or nil.
	Plan(key K, now time.Time, failure *Failure) Plan
}

// Controller is a KeyedController for the objects of one kind.
type Controller = KeyedController[cache.Key]

// Plan is what to do next about a key. Its writes bring the key up again only through the controller's own subscriptions.
type Plan struct {
	// Stages follow each other, and end after one in which a write has failed. The writes of a stage go at once.
	Stages [][]Write
	// Wake is when the plan changes by the clock alone, or zero.
	Wake time.Time
}

// Do returns a plan of one stage.
func Do(writes ...Write) Plan { return Plan{}.Then(writes...) }

// Then adds a stage, unless it is empty.
func (p Plan) Then(writes ...Write) Plan {
	if len(writes) > 0 {
		p.Stages = append(p.Stages[:len(p.Stages):len(p.Stages)], writes)
	}
	return p
}

// ThenSlowly adds stages of 1, 2, 4 and so on, so that writes which all fail cost one call.
func (p Plan) ThenSlowly(writes ...Write) Plan {
	for size := 1; len(writes) > 0; size *= 2 {
		size = min(size, len(writes))
		p = p.Then(writes[:size]...)
		writes = writes[size:]
	}
	return p
}

// WakeAt brings Wake forward. It takes the zero time as never.
func (p Plan) WakeAt(at time.Time) Plan {
	if p.Wake.IsZero() || !at.IsZero() && at.Before(p.Wake) {
		p.Wake = at
	}
	return p
}

// Verb is what a Write does.
type Verb string

// Every verb but Create is conditional on the object's UID, and those that update on its resource version too.
const (
	// Create needs a name, so that it can be repeated.
	Create       Verb = "create"
	Update       Verb = "update"
	UpdateStatus Verb = "status"
	// SetOwnership writes the owner references and the finalizers, and nothing else.
	SetOwnership Verb = "ownership"
	// SetReplicas writes the scale of a custom resource.
	SetReplicas Verb = "scale"
	Delete      Verb = "delete"
	// Bind assigns a pod to the node in its spec.
	Bind Verb = "bind"
	// Confirm writes nothing. It fails with a conflict unless the store has the object, and as deleted or not as it is here.
	Confirm Verb = "confirm"
	// ConfirmAbsent writes nothing. It fails with a conflict if the store has an object of that name and, if one is given, that UID.
	ConfirmAbsent Verb = "absent"
	// ConfirmReleased writes nothing. It fails with a conflict if the store has a dependent that the object's deletion waits for.
	ConfirmReleased Verb = "released"
)

// Write is one call to the API.
type Write struct {
	Verb   Verb
	Object cache.Object
	// Deletion is for Delete.
	Deletion Deletion
	// Replicas is for SetReplicas.
	Replicas int32
	// Optional lets the plan go on after any failure but a conflict. Such a write is tried once.
	Optional bool
	// Event is the Event to record, if any.
	Event *Event
}

// Deletion holds the options of a Delete.
type Deletion struct {
	// Force asks for no grace period.
	Force bool
	// Foreground keeps the object until its dependents have gone. Otherwise its own finalizers decide.
	Foreground bool
	// IfUnchanged makes it conditional on the resource version.
	IfUnchanged bool
}

// Event describes the Event for a write.
type Event struct {
	About   cache.Object
	Warning bool
	// Reason and Message are recorded if the write succeeds.
	Reason, Message string
	// FailureReason, if set, is recorded with the error if the write is refused.
	FailureReason string
}

// Failure is a write that was refused, for a cause other than a stale state.
type Failure struct {
	Verb Verb
	Err  error
}
