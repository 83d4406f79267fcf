package registry

import (
	"context"
	"fmt"
	"path"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
)

// A namespace and a CustomResourceDefinition both hold other objects. Each is first marked as deleted, then takes no
// new ones, and goes once it has been emptied.

// guardedGet reads an object without a namespace, and makes the write in ctx depend on its staying as it is.
func guardedGet[T catalog.Object](ctx context.Context, from *store, name string, dryRun bool) (T, error) {
	guard := etcd.GuardOf(ctx)
	object, err := cached[T](ctx, from, "", name)
	// The cache is good enough only where the guard will check its revision.
	if err != nil || object.GetDeletionTimestamp() != nil || dryRun || guard.Repeated {
		object, err = get[T](ctx, from, "", name)
	}
	if err != nil {
		return object, err
	}
	revision, err := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	if err != nil {
		return object, fmt.Errorf("reading the resource version of %s %s: %w", from.resource.Kind, name, err)
	}
	guard.Unchanged(path.Join(keyPrefix, from.resource.StoragePath(), name), revision)
	return object, nil
}

// markDeleted sets the deletion timestamp, and calls mark in the same write, unless the object has one.
//
//nolint:wrapcheck // The library reads the error by its type.
func markDeleted[T catalog.Object](ctx context.Context, in *store, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions, mark func(T)) (T, error) {
	marked := in.resource.New().(T)
	key, err := in.KeyFunc(ctx, name)
	if err != nil {
		return marked, err
	}
	update := storage.SimpleUpdate(func(stored runtime.Object) (runtime.Object, error) {
		object := stored.(T)
		if err := admit(ctx, object.DeepCopyObject()); err != nil {
			return nil, err
		}
		if object.GetDeletionTimestamp() == nil {
			object.SetDeletionTimestamp(new(metav1.Now()))
			mark(object)
		}
		object.SetFinalizers(withPropagation(object.GetFinalizers(), options.PropagationPolicy))
		return object, nil
	})
	err = in.Storage.GuaranteedUpdate(ctx, key, marked, false, (*storage.Preconditions)(options.Preconditions), update, dryrun.IsDryRun(options.DryRun), nil)
	if err != nil {
		return marked, storageerrors.InterpretUpdateError(err, in.resource.GroupResource(), name)
	}
	return marked, nil
}
