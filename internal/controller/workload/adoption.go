package workload

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// Selector converts a valid selector.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	// The general way validates each label again, which is slow.
	if selector != nil && len(selector.MatchExpressions) == 0 {
		return labels.SelectorFromValidatedSet(selector.MatchLabels)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// AdoptAndRelease returns the objects that an owner controls and selects, and the plan to adopt and release others.
// If that plan has a stage, it must be carried out before anything is concluded from the objects.
func AdoptAndRelease[T cache.Typed](table *cache.Table[T], owner Owner, selector labels.Selector) (owned []T, plan reconcile.Plan) {
	return AdoptAndReleaseFunc(table, owner, func(object T) bool { return selector.Matches(labels.Set(object.GetLabels())) })
}

// AdoptAndReleaseFunc is AdoptAndRelease for an owner that selects by more than labels.
func AdoptAndReleaseFunc[T cache.Typed](table *cache.Table[T], owner Owner, selects func(T) bool) (owned []T, plan reconcile.Plan) {
	var writes []reconcile.Write
	setOwners := func(object T, owners []metav1.OwnerReference) {
		changed := object.DeepCopyObject().(cache.Object)
		changed.SetOwnerReferences(owners)
		writes = append(writes, reconcile.Write{Verb: reconcile.SetOwnership, Object: changed})
	}
	others := func(object T) []metav1.OwnerReference {
		return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
	}
	for _, object := range table.OwnedBy(owner.GetUID()) {
		switch {
		case !metav1.IsControlledBy(object, owner.Object) || object.GetNamespace() != owner.GetNamespace():
		case selects(object):
			owned = append(owned, object)
		default:
			setOwners(object, others(object))
		}
	}
	for _, object := range table.Uncontrolled(owner.GetNamespace()) {
		if object.GetDeletionTimestamp() == nil && selects(object) {
			setOwners(object, append(others(object), owner.Reference()))
		}
	}
	if len(writes) == 0 || owner.GetDeletionTimestamp() != nil {
		return owned, plan
	}
	// The owner may have been deleted with --cascade=orphan. To take its orphans back would get them collected.
	return owned, reconcile.Do(reconcile.Write{Verb: reconcile.Confirm, Object: owner.Object}).Then(writes...)
}

// WatchControlled calls enqueue for each owner that changes, or that controls or could adopt a dependent that changes.
func WatchControlled[O, D cache.Typed](owners *cache.Table[O], dependents *cache.Table[D], selector func(O) labels.Selector, enqueue func(cache.Key)) {
	owners.Subscribe(func(old, now O) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	dependents.Subscribe(func(old, now D) {
		var absent D
		for _, dependent := range []D{old, now} {
			if dependent == absent {
				continue
			}
			if key, controlled := ControllerKey(dependent, owners.Resource()); controlled {
				enqueue(key)
			}
		}
		if now == absent || metav1.GetControllerOfNoCopy(now) != nil ||
			old != absent && metav1.GetControllerOfNoCopy(old) == nil && labels.Equals(old.GetLabels(), now.GetLabels()) {
			return
		}
		for _, owner := range owners.InNamespace(now.GetNamespace()) {
			if selector(owner).Matches(labels.Set(now.GetLabels())) {
				enqueue(cache.KeyOf(owner))
			}
		}
	})
}

// ControllerKey names an object's controller, if that is of the given kind.
func ControllerKey(object metav1.Object, kind cache.Resource) (key cache.Key, controlled bool) {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || owner.Kind != kind.Kind {
		return key, false
	}
	return cache.Key{Namespace: object.GetNamespace(), Name: owner.Name}, true
}
