package cache

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/catalog"
)

// Resource is what the controllers need of an entry of the catalogue, in its storage version.
type Resource struct {
	schema.GroupVersionKind
	Plural      string
	Namespaced  bool
	RarelyOwner bool
	// Deleted is set if the resource has gone with its objects. Its table stays empty.
	Deleted bool
	// MetadataOnly is set if the table holds metav1.PartialObjectMetadata.
	MetadataOnly bool
}

// ResourceOf returns that of an entry.
func ResourceOf(entry *catalog.Resource) Resource {
	return Resource{
		GroupVersionKind: entry.GroupVersion().WithKind(entry.Kind),
		Plural:           entry.Resource,
		Namespaced:       entry.Namespaced,
		RarelyOwner:      entry.RarelyOwner,
		Deleted:          entry.Deleted,
	}
}

// GroupResource returns the entry's key in the catalogue.
func (r Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}
}

// Kind is a Table, for code that works on every kind alike.
type Kind interface {
	Resource() Resource
	// Removed reports whether the resource has left the catalogue. The table is then empty for good.
	Removed() bool
	// Lookup returns nil for an absent object.
	Lookup(key Key) Object
	Objects() []Object
	ObjectsIn(namespace string) []Object
	Dependents(owner types.UID) []Object
	// Named returns an empty object with that identity, to ask the store about.
	Named(key Key, uid types.UID) Object
	// Observe is Table.Subscribe.
	Observe(changed func(old, now Object))
	// Version is the revision that the table has reached.
	Version() uint64
	// Await returns once holds is true, or the table is removed. It asks again after each change of the table.
	Await(ctx context.Context, holds func() bool) error

	// Put, Remove and Replace feed the table, from one goroutine. They take the objects over.
	Put(object Object)
	Remove(last Object)
	Replace(objects []Object, version uint64)

	// holds reports whether an object has the table's Go type.
	holds(object Object) bool
	remove()
}

// Resource implements Kind.
func (t *Table[T]) Resource() Resource { return t.resource }

func (t *Table[T]) holds(object Object) bool {
	_, holds := object.(T)
	return holds
}

// Lookup implements Kind.
func (t *Table[T]) Lookup(key Key) Object { return untyped(t.Get(key)) }

// Objects implements Kind.
func (t *Table[T]) Objects() []Object { return untypedList(t.All()) }

// ObjectsIn implements Kind.
func (t *Table[T]) ObjectsIn(namespace string) []Object { return untypedList(t.InNamespace(namespace)) }

// Dependents implements Kind.
func (t *Table[T]) Dependents(owner types.UID) []Object { return untypedList(t.OwnedBy(owner)) }

// Named implements Kind.
func (t *Table[T]) Named(key Key, uid types.UID) Object {
	object := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	object.SetUID(uid)
	if t.resource.MetadataOnly {
		object.GetObjectKind().SetGroupVersionKind(t.resource.GroupVersionKind)
	}
	return object
}

// Observe implements Kind.
func (t *Table[T]) Observe(changed func(old, now Object)) {
	t.Subscribe(func(old, now T) { changed(untyped(old), untyped(now)) })
}

// untyped keeps nil nil.
func untyped[T Typed](object T) Object {
	var absent T
	if object == absent {
		return nil
	}
	return object
}

func untypedList[T Typed](typed []T) (objects []Object) {
	for _, object := range typed {
		objects = append(objects, object)
	}
	return objects
}
