package registry

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/internal/api/kinds"
)

// Direct is the stores for this process's controllers: defaults, validation and preconditions, with no
// encoding, authorization or tracking of managed fields. Each write takes its object over.
type Direct struct{ registry *Registry }

// Direct returns that way in.
func (r *Registry) Direct() Direct { return Direct{r} }

// List returns the newest objects of all namespaces. They are the cache's own, and must not be changed.
func (d Direct) List(ctx context.Context, resource string) (runtime.Object, error) {
	return d.registry.stores[resource].List(request.WithNamespace(ctx, metav1.NamespaceAll), &internalversion.ListOptions{})
}

// Watch goes on from a version. An event's object may be a runtime.CacheableObject.
func (d Direct) Watch(ctx context.Context, resource, version string) (watch.Interface, error) {
	options := &internalversion.ListOptions{Watch: true, ResourceVersion: version, AllowWatchBookmarks: true}
	return d.registry.stores[resource].Watch(request.WithNamespace(ctx, metav1.NamespaceAll), options)
}

func (d Direct) prepare(ctx context.Context, resource string, object runtime.Object) (context.Context, *store) {
	s := d.registry.stores[resource]
	s.kind.Default(object.(kinds.Object))
	return request.WithNamespace(ctx, object.(kinds.Object).GetNamespace()), s
}

// Create returns the stored object.
func (d Direct) Create(ctx context.Context, resource string, object runtime.Object) (runtime.Object, error) {
	ctx, s := d.prepare(ctx, resource, object)
	rest.WipeObjectMetaSystemFields(object.(kinds.Object))
	return s.Create(ctx, object, rest.ValidateAllObjectFunc, &metav1.CreateOptions{})
}

// Update fails with errors.ErrUnsupported if the stored object has managed fields, whose owners the change may concern.
func (d Direct) Update(ctx context.Context, resource string, object runtime.Object) (runtime.Object, error) {
	ctx, s := d.prepare(ctx, resource, object)
	return replace(ctx, s, object, func(_ context.Context, next, old runtime.Object) (runtime.Object, error) {
		if len(old.(kinds.Object).GetManagedFields()) > 0 {
			return nil, fmt.Errorf("tracking managed fields: %w", errors.ErrUnsupported)
		}
		return next, nil
	})
}

// UpdateStatus leaves the managed fields as they are.
func (d Direct) UpdateStatus(ctx context.Context, resource string, object runtime.Object) (runtime.Object, error) {
	ctx, s := d.prepare(ctx, resource, object)
	return replace(ctx, s.status, object, func(_ context.Context, next, old runtime.Object) (runtime.Object, error) {
		next.(kinds.Object).SetManagedFields(old.(kinds.Object).GetManagedFields())
		return next, nil
	})
}

func replace(ctx context.Context, in rest.Updater, object runtime.Object, transform rest.TransformFunc) (runtime.Object, error) {
	stored, _, err := in.Update(ctx, object.(kinds.Object).GetName(), rest.DefaultUpdatedObjectInfo(object, transform),
		rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, &metav1.UpdateOptions{})
	return stored, err
}

// Bind assigns a pod to a node.
func (d Direct) Bind(ctx context.Context, to *v1.Binding) error {
	_, err := binding{d.registry.stores["pods"]}.Create(request.WithNamespace(ctx, to.Namespace), to.Name, to, rest.ValidateAllObjectFunc, &metav1.CreateOptions{})
	return err
}

// DeletePod is graceful, as the API's delete is.
func (d Direct) DeletePod(ctx context.Context, namespace, name string, options *metav1.DeleteOptions) error {
	_, _, err := d.registry.stores["pods"].Delete(request.WithNamespace(ctx, namespace), name, rest.ValidateAllObjectFunc, options)
	return err
}
