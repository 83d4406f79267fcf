// Package garbagecollector carries out cascading deletion. It deletes or releases the dependents of an owner that goes,
// and then lets an owner go that waited for that.
//
// Tables lag apart, so each step that cannot be undone is first confirmed by the store.
package garbagecollector

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// Key names an object of any kind.
type Key struct {
	Kind   schema.GroupKind
	Object cache.Key
}

func (k Key) String() string { return k.Kind.String() + " " + k.Object.String() }

func keyOf(kind cache.Kind, object cache.Object) Key {
	return Key{Kind: kind.Resource().GroupKind(), Object: cache.KeyOf(object)}
}

type controller struct{ state *cache.State }

// New returns the one controller for all of the state's tables. It plans for an object both as a dependent and as an owner.
func New(state *cache.State) reconcile.KeyedController[Key] { return controller{state} }

// waiting reports whether an object's deletion waits for its dependents.
func waiting(object cache.Object) bool {
	return object != nil && (cache.Orphaning(object) || cache.InForeground(object))
}

func sameOwners(a, b cache.Object) bool {
	return a != nil && b != nil && slices.EqualFunc(a.GetOwnerReferences(), b.GetOwnerReferences(), func(a, b metav1.OwnerReference) bool {
		return equality.Semantic.DeepEqual(a, b)
	})
}

func (c controller) Watch(enqueue func(Key)) {
	c.state.ObserveObjects(func(kind cache.Kind, old, now cache.Object) { c.objectChanged(kind, old, now, enqueue) })
	c.state.ObserveResources(func(resource cache.Resource) { c.resourceChanged(resource, enqueue) })
}

// objectChanged queues the object, its dependents and its owners, as far as the change concerns them.
func (c controller) objectChanged(kind cache.Kind, old, now cache.Object, enqueue func(Key)) {
	ownersChanged := !sameOwners(old, now)
	if waiting(now) || now != nil && ownersChanged && len(now.GetOwnerReferences()) > 0 {
		enqueue(keyOf(kind, now))
	}
	beganWaiting := waiting(now) && (!waiting(old) || cache.Orphaning(old) != cache.Orphaning(now))
	if now == nil || beganWaiting {
		for _, dependentKind := range c.state.Kinds() {
			for _, dependent := range dependentKind.Dependents(cache.Either(old, now).GetUID()) {
				enqueue(keyOf(dependentKind, dependent))
			}
		}
	}
	if old == nil || !ownersChanged {
		return
	}
	for _, reference := range old.GetOwnerReferences() {
		if ownerKind, _, owner := c.resolve(old, reference); waiting(owner) {
			enqueue(keyOf(ownerKind, owner))
		}
	}
}

// resourceChanged queues the objects whose references to the resource can now be followed,
// and the owners that may have waited for one of its objects.
func (c controller) resourceChanged(resource cache.Resource, enqueue func(Key)) {
	refers := func(reference metav1.OwnerReference) bool { return cache.OwnerKind(reference) == resource.GroupKind() }
	for _, kind := range c.state.Kinds() {
		for _, object := range kind.Objects() {
			if waiting(object) || slices.ContainsFunc(object.GetOwnerReferences(), refers) {
				enqueue(keyOf(kind, object))
			}
		}
	}
}

func (c controller) Plan(key Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	kind := c.state.KindNamed(key.Kind)
	if kind == nil {
		return reconcile.Plan{}
	}
	object := kind.Lookup(key.Object)
	if object == nil {
		return reconcile.Plan{}
	}
	if plan := c.planDependent(kind, object); len(plan.Stages) > 0 || !waiting(object) {
		return plan
	}
	return c.planOwner(kind, object)
}

func setOwnership(object cache.Object, owners []metav1.OwnerReference, finalizers []string) reconcile.Write {
	changed := object.DeepCopyObject().(cache.Object)
	changed.SetOwnerReferences(owners)
	changed.SetFinalizers(finalizers)
	return reconcile.Write{Verb: reconcile.SetOwnership, Object: changed}
}
