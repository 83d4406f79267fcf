// Package collector carries out cascading deletion. It deletes or releases the dependents of an owner that goes,
// and then lets an owner go that waited for that.
//
// Tables lag apart, so each step that cannot be undone is first confirmed by the store.
package collector

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/controlplane/internal/cluster"
	"berth/controlplane/internal/reconcile"
)

type controller struct {
	state *cluster.State
	kind  cluster.Kind
}

// New returns the controller for the objects of one kind, both as dependents and as owners.
func New(state *cluster.State, kind cluster.Kind) reconcile.Controller {
	return controller{state, kind}
}

func waiting(object cluster.Object) bool {
	return object != nil && (cluster.Orphaning(object) || cluster.InForeground(object))
}

func sameOwners(a, b cluster.Object) bool {
	return a != nil && b != nil && slices.EqualFunc(a.GetOwnerReferences(), b.GetOwnerReferences(), func(a, b metav1.OwnerReference) bool {
		return equality.Semantic.DeepEqual(a, b)
	})
}

func (c controller) Watch(due func(cluster.Key)) {
	c.kind.Observe(func(old, now cluster.Object) {
		if waiting(now) || now != nil && len(now.GetOwnerReferences()) > 0 && !sameOwners(old, now) {
			due(cluster.KeyOf(now))
		}
	})
	for _, other := range c.state.Kinds {
		other.Observe(func(old, now cluster.Object) {
			if now == nil || waiting(now) && (!waiting(old) || cluster.Orphaning(old) != cluster.Orphaning(now)) {
				for _, dependent := range c.kind.Dependents(cluster.Either(old, now).GetUID()) {
					due(cluster.KeyOf(dependent))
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

func (c controller) Plan(key cluster.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	object := c.kind.Lookup(key)
	if object == nil {
		return reconcile.Plan{}
	}
	if plan := c.planDependent(object); len(plan.Stages) > 0 || !waiting(object) {
		return plan
	}
	return c.planOwner(object)
}

func setOwnership(object cluster.Object, owners []metav1.OwnerReference, finalizers []string) reconcile.Write {
	changed := object.DeepCopyObject().(cluster.Object)
	changed.SetOwnerReferences(owners)
	changed.SetFinalizers(finalizers)
	return reconcile.Write{Verb: reconcile.SetOwnership, Object: changed}
}
