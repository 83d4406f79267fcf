package cache

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Resource says where the API serves a kind.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

// Prefix is the path of the kind's group and version.
func (r Resource) Prefix() string {
	if r.Group == "" {
		return "/api/" + r.Version
	}
	return "/apis/" + r.GroupVersion().String()
}

// Kind is a Table, for code that works on every kind alike.
type Kind interface {
	Resource() Resource
	// Holds reports whether an object is of this kind.
	Holds(object Object) bool
	// Lookup returns nil for an absent object.
	Lookup(key Key) Object
	Dependents(owner types.UID) []Object
	// Named returns an empty object with that identity, to ask the store about.
	Named(key Key, uid types.UID) Object
	// Observe is Table.Subscribe.
	Observe(changed func(old, now Object))
	// Version is the revision that the table has reached.
	Version() uint64
	// Await returns once holds is true. It asks again after each change of the table.
	Await(ctx context.Context, holds func() bool) error

	// Put, Remove and Replace feed the table, from one goroutine. They take the objects over.
	Put(object Object)
	Remove(last Object)
	Replace(objects []Object, version uint64)
}

// Resource implements Kind.
func (t *Table[T]) Resource() Resource { return t.resource }

// Holds implements Kind.
func (t *Table[T]) Holds(object Object) bool {
	_, holds := object.(T)
	return holds
}

// Lookup implements Kind.
func (t *Table[T]) Lookup(key Key) Object { return untyped(t.Get(key)) }

// Dependents implements Kind.
func (t *Table[T]) Dependents(owner types.UID) (dependents []Object) {
	for _, object := range t.OwnedBy(owner) {
		dependents = append(dependents, object)
	}
	return dependents
}

// Named implements Kind.
func (t *Table[T]) Named(key Key, uid types.UID) Object {
	object := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	object.SetUID(uid)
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
