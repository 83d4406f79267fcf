package garbagecollector

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// planOwner ends an orphan or foreground deletion once no dependent holds it up.
func (c controller) planOwner(ownerKind cache.Kind, owner cache.Object) reconcile.Plan {
	holds := func(dependent cache.Object) bool { return ownerKind.Resource().WaitsFor(owner, dependent) }
	for _, kind := range c.state.Kinds() {
		if slices.ContainsFunc(kind.Dependents(owner.GetUID()), holds) {
			return c.breakCycles(owner)
		}
	}
	finalizers := slices.DeleteFunc(slices.Clone(owner.GetFinalizers()), func(finalizer string) bool {
		return finalizer == metav1.FinalizerOrphanDependents || finalizer == metav1.FinalizerDeleteDependents
	})
	return reconcile.Do(reconcile.Write{Verb: reconcile.ConfirmReleased, Object: owner}).Then(setOwnership(owner, owner.GetOwnerReferences(), finalizers))
}

// breakCycles has an object stop blocking each owner that it waits for in turn, as they would wait for ever.
func (c controller) breakCycles(object cache.Object) reconcile.Plan {
	owners := slices.Clone(object.GetOwnerReferences())
	broken := false
	for i, reference := range owners {
		if cache.InForeground(object) && c.blocks(object, reference, object.GetUID(), sets.New[types.UID]()) {
			owners[i].BlockOwnerDeletion = new(false)
			broken = true
		}
	}
	if !broken {
		return reconcile.Plan{}
	}
	return reconcile.Do(setOwnership(object, owners, object.GetFinalizers()))
}

// blocks reports whether a chain of foreground deletions, each waiting for the one before, leads from a reference to the target.
func (c controller) blocks(dependent cache.Object, reference metav1.OwnerReference, target types.UID, seen sets.Set[types.UID]) bool {
	_, _, owner := c.resolve(dependent, reference)
	if owner == nil || !cache.InForeground(owner) || reference.BlockOwnerDeletion == nil || !*reference.BlockOwnerDeletion || seen.Has(reference.UID) {
		return false
	}
	seen.Insert(reference.UID)
	return reference.UID == target || slices.ContainsFunc(owner.GetOwnerReferences(), func(next metav1.OwnerReference) bool {
		return c.blocks(owner, next, target, seen)
	})
}
