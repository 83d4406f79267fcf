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

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

type controller struct {
	state *cache.State
	kind  cache.Kind
}

// New returns the controller for the objects of one kind, both as dependents and as owners.
func New(state *cache.State, kind cache.Kind) reconcile.Controller {
	return controller{state, kind}
}

func waiting(object cache.Object) bool {
	return object != nil && (cache.Orphaning(object) || cache.InForeground(object))
}

func sameOwners(a, b cache.Object) bool {
	return a != nil && b != nil && slices.EqualFunc(a.GetOwnerReferences(), b.GetOwnerReferences(), func(a, b metav1.OwnerReference) bool {
		return equality.Semantic.DeepEqual(a, b)
	})
}

func (c controller) Watch(due func(cache.Key)) {
	c.kind.Observe(func(old, now cache.Object) {
		if waiting(now) || now != nil && len(now.GetOwnerReferences()) > 0 && !sameOwners(old, now) {
			due(cache.KeyOf(now))
		}
	})
	for _, other := range c.state.Kinds {
		other.Observe(func(old, now cache.Object) {
			if now == nil || waiting(now) && (!waiting(old) || cache.Orphaning(old) != cache.Orphaning(now)) {
				for _, dependent := range c.kind.Dependents(cache.Either(old, now).GetUID()) {
					due(cache.KeyOf(dependent))
				}
			}
			if old == nil {
				return
			}
			for _, reference := range old.GetOwnerReferences() {
				if key, names := c.kind.Resource().OwnerKey(old, reference); names && waiting(c.kind.Lookup(key)) && !sameOwners(old, now) {
					due(key)
				}
			}
		})
	}
}

func (c controller) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	object := c.kind.Lookup(key)
	if object == nil {
		return reconcile.Plan{}
	}
	if plan := c.planDependent(object); len(plan.Stages) > 0 || !waiting(object) {
		return plan
	}
	return c.planOwner(object)
}

func setOwnership(object cache.Object, owners []metav1.OwnerReference, finalizers []string) reconcile.Write {
	changed := object.DeepCopyObject().(cache.Object)
	changed.SetOwnerReferences(owners)
	changed.SetFinalizers(finalizers)
	return reconcile.Write{Verb: reconcile.SetOwnership, Object: changed}
}
