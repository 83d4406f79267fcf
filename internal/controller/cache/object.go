package cache

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/catalog"
)

// Object is a pointer to an API type. One from a table is shared, and must be copied before it is changed.
type Object = catalog.Object

// Typed is an Object of one kind, which can be compared with nil.
type Typed interface {
	comparable
	Object
}

// Key names an object within its kind.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(object metav1.Object) Key {
	return Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// VersionOf is the revision of etcd at which an object was last written.
func VersionOf(object metav1.Object) uint64 {
	version, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return version
}

// Either returns the object of a change that is not nil, the newer if both are.
func Either[T comparable](old, now T) T {
	var absent T
	if now == absent {
		return old
	}
	return now
}
