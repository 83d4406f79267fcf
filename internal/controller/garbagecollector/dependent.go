package garbagecollector

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// resolve returns a nil kind for a reference that cannot be followed, and a nil owner for one that the state lacks.
func (c controller) resolve(dependent cache.Object, reference metav1.OwnerReference) (kind cache.Kind, key cache.Key, owner cache.Object) {
	kind = c.state.KindNamed(cache.OwnerKind(reference))
	if kind == nil {
		return nil, key, nil
	}
	key, possible := kind.Resource().OwnerKey(dependent, reference)
	if !possible {
		return nil, key, nil
	}
	owner = kind.Lookup(key)
	if owner == nil || owner.GetUID() != reference.UID {
		return kind, key, nil
	}
	return kind, key, owner
}

// planDependent deletes an object that no owner wants any more. From any other it takes the owners that go.
func (c controller) planDependent(objectKind cache.Kind, object cache.Object) reconcile.Plan {
	var staying []metav1.OwnerReference
	var confirmations []reconcile.Write
	orphaned := false
	awaited := false
	for _, reference := range object.GetOwnerReferences() {
		switch kind, key, owner := c.resolve(object, reference); {
		case kind != nil && owner == nil:
			confirmations = append(confirmations, reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: kind.Named(key, reference.UID)})
		case !waiting(owner):
			staying = append(staying, reference)
		case cache.Orphaning(owner):
			orphaned = true
		default:
			awaited = true
			confirmations = append(confirmations, reconcile.Write{Verb: reconcile.Confirm, Object: owner})
		}
	}
	switch {
	case len(staying) == len(object.GetOwnerReferences()):
		return reconcile.Plan{}
	case len(staying) > 0 || orphaned:
		return reconcile.Do(confirmations...).Then(setOwnership(object, staying, object.GetFinalizers()))
	case object.GetDeletionTimestamp() != nil:
		return reconcile.Plan{}
	}
	// The store may have it as orphaned or adopted already.
	deletion := reconcile.Deletion{IfUnchanged: true, Foreground: awaited && c.propagatesForeground(objectKind, object)}
	return reconcile.Do(confirmations...).Then(reconcile.Write{Verb: reconcile.Delete, Object: object, Deletion: deletion})
}

// propagatesForeground reports whether the dependent of a foreground deletion is to wait for dependents of its own.
// It may have some that no table shows yet. Kinds that are rarely owners, such as pods, go by the tables alone: each would cost a search of the store.
func (c controller) propagatesForeground(kind cache.Kind, object cache.Object) bool {
	if slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return false
	}
	hasDependent := func(other cache.Kind) bool { return len(other.Dependents(object.GetUID())) > 0 }
	return !kind.Resource().RarelyOwner || slices.ContainsFunc(c.state.Kinds(), hasDependent)
}
