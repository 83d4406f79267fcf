// Package lookup reads stored objects by their Go type, for the parts of the server that decide about requests.
// The objects may be the cache's own, and must not be changed.
package lookup

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
)

// Reader is the registry. Only the type of like counts. Without current, the answer comes from the cache and may be out of date.
type Reader interface {
	Get(ctx context.Context, like runtime.Object, namespace, name string, current bool) (runtime.Object, error)
	List(ctx context.Context, like runtime.Object, namespace string, current bool) ([]runtime.Object, error)
}

// Get returns a NotFound error for an object that is missing.
func Get[T runtime.Object](ctx context.Context, from Reader, namespace, name string, current bool) (found T, err error) {
	object, err := from.Get(ctx, found, namespace, name, current)
	if err != nil {
		return found, err
	}
	return object.(T), nil
}

// Find asks etcd only for an object that the cache lacks.
func Find[T runtime.Object](ctx context.Context, from Reader, namespace, name string) (T, error) {
	if found, err := Get[T](ctx, from, namespace, name, false); err == nil {
		return found, nil
	}
	return Get[T](ctx, from, namespace, name, true)
}

// List returns the objects of a namespace, or with "" of all.
func List[T runtime.Object](ctx context.Context, from Reader, namespace string, current bool) ([]T, error) {
	var like T
	objects, err := from.List(ctx, like, namespace, current)
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed, err
}
