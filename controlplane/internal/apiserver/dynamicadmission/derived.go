package dynamicadmission

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/catalog"
)

// derived is a value that is built from all objects of some kinds, and built again when they have changed.
type derived[T any] struct {
	building sync.Mutex
	current  atomic.Pointer[derivation[T]]
}

type derivation[T any] struct {
	// versions are the resource versions of the objects.
	versions []string
	value    T
}

// get returns the zero value while there is no object. build gets the last value, so that it can keep parts of it.
func (d *derived[T]) get(ctx context.Context, stored lookup.Reader, build func(objects []runtime.Object, last T) (T, error), kinds ...runtime.Object) (value T, err error) {
	_, versions, err := readAll(ctx, stored, kinds)
	// While a cache fills again, what it last showed still holds.
	if last := d.current.Load(); last != nil && (err != nil || slices.Equal(versions, last.versions)) {
		return last.value, nil
	}
	d.building.Lock()
	defer d.building.Unlock()
	// What was read before the wait may be older than what has been built since.
	objects, versions, err := readAll(ctx, stored, kinds)
	if err != nil {
		return value, err
	}
	if last := d.current.Load(); last != nil {
		if slices.Equal(versions, last.versions) {
			return last.value, nil
		}
		value = last.value
	}
	next := &derivation[T]{versions: versions}
	if len(objects) > 0 {
		next.value, err = build(objects, value)
		if err != nil {
			return value, err
		}
	}
	d.current.Store(next)
	return next.value, nil
}

func readAll(ctx context.Context, stored lookup.Reader, kinds []runtime.Object) (all []runtime.Object, versions []string, err error) {
	for _, like := range kinds {
		objects, err := stored.List(ctx, like, "", false)
		if err != nil {
			return nil, nil, fmt.Errorf("reading the configuration of admission: %w", err)
		}
		all = append(all, objects...)
	}
	for _, object := range all {
		versions = append(versions, object.(catalog.Object).GetResourceVersion())
	}
	return all, versions, nil
}

// only returns the objects of one type.
func only[T runtime.Object](objects []runtime.Object) (typed []T) {
	for _, object := range objects {
		if object, is := object.(T); is {
			typed = append(typed, object)
		}
	}
	return typed
}
