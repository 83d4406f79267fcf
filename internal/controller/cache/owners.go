package cache

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OwnerKind returns the kind that a reference names, in whichever version.
func OwnerKind(reference metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
}

// OwnerKey says where a dependent's owner would be, if the reference is to this kind.
// An object without a namespace cannot name an owner that has one, and no object has a name such as a/b.
func (r Resource) OwnerKey(dependent metav1.Object, reference metav1.OwnerReference) (key Key, names bool) {
	if OwnerKind(reference) != r.GroupKind() || len(content.IsPathSegmentName(reference.Name)) > 0 {
		return Key{}, false
	}
	if !r.Namespaced {
		return Key{Name: reference.Name}, true
	}
	return Key{Namespace: dependent.GetNamespace(), Name: reference.Name}, dependent.GetNamespace() != ""
}

// Orphaning reports whether an object is being deleted, and waits for its dependents to be released.
func Orphaning(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// InForeground reports whether an object is being deleted, and waits for its dependents to go.
func InForeground(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), metav1.FinalizerDeleteDependents)
}

// WaitsFor reports whether the deletion of an owner of this kind cannot end while the dependent is as it is.
func (r Resource) WaitsFor(owner, dependent metav1.Object) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
		if reference.UID != owner.GetUID() {
			return false
		}
		key, names := r.OwnerKey(dependent, reference)
		blocks := reference.BlockOwnerDeletion != nil && *reference.BlockOwnerDeletion
		return names && key == KeyOf(owner) && (Orphaning(owner) || InForeground(owner) && blocks)
	})
}
