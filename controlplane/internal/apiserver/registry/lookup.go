package registry

import (
	"context"
	"fmt"
	"reflect"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// Pod reads a pod from etcd.
func (r *Registry) Pod(ctx context.Context, namespace, name string) (*v1.Pod, error) {
	return get[*v1.Pod](ctx, r.builtin(v1.Resource("pods")), namespace, name)
}

// CachedPod returns a pod that may be out of date, and that the caller must not change.
func (r *Registry) CachedPod(ctx context.Context, namespace, name string) (*v1.Pod, error) {
	return cached[*v1.Pod](ctx, r.builtin(v1.Resource("pods")), namespace, name)
}

// Node reads a Node from etcd.
func (r *Registry) Node(ctx context.Context, name string) (*v1.Node, error) {
	return get[*v1.Node](ctx, r.builtin(v1.Resource("nodes")), "", name)
}

// CachedPods returns those of a namespace, or with "" of all. They may be out of date, and the caller must not change them.
func (r *Registry) CachedPods(ctx context.Context, namespace string) ([]*v1.Pod, error) {
	return listAt[*v1.Pod](ctx, r.builtin(v1.Resource("pods")), namespace, false)
}

// CachedNodes is CachedPods for Nodes.
func (r *Registry) CachedNodes(ctx context.Context) ([]*v1.Node, error) {
	return listAt[*v1.Node](ctx, r.builtin(v1.Resource("nodes")), "", false)
}

// PodsOn returns a node's pods in a namespace, which the caller must not change. They come from the
// cache, which with current first catches up with etcd.
func (r *Registry) PodsOn(ctx context.Context, node, namespace string, current bool) ([]v1.Pod, error) {
	options := &internalversion.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node), ResourceVersion: "0"}
	if current {
		options.ResourceVersion = ""
	}
	list, err := r.builtin(v1.Resource("pods")).List(request.WithNamespace(ctx, namespace), options)
	if err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	return list.(*v1.PodList).Items, nil
}

// listIn returns the newest objects of a namespace, which the caller must not change.
func listIn[T runtime.Object](ctx context.Context, from *store, namespace string) ([]T, error) {
	return listAt[T](ctx, from, namespace, true)
}

// listAt reads the cache, which with current first catches up with etcd.
func listAt[T runtime.Object](ctx context.Context, from *store, namespace string, current bool) (objects []T, err error) {
	// Admission asks at every write for webhooks, policies and quotas, which most clusters never have.
	if !current && from.cacheUnused.Load() {
		return nil, nil
	}
	options := &internalversion.ListOptions{ResourceVersion: "0"}
	if current {
		options.ResourceVersion = ""
	}
	list, err := from.List(request.WithNamespace(ctx, namespace), options)
	if err == nil {
		err = meta.EachListItem(list, func(object runtime.Object) error {
			objects = append(objects, object.(T))
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", from.DefaultQualifiedResource, err)
	}
	return objects, nil
}

func get[T runtime.Object](ctx context.Context, from *store, namespace, name string) (T, error) {
	return getAt[T](ctx, from, namespace, name, "")
}

func cached[T runtime.Object](ctx context.Context, from *store, namespace, name string) (T, error) {
	return getAt[T](ctx, from, namespace, name, "0")
}

func getAt[T runtime.Object](ctx context.Context, from *store, namespace, name, version string) (found T, err error) {
	object, err := from.Store.Get(request.WithNamespace(ctx, namespace), name, &metav1.GetOptions{ResourceVersion: version})
	if apierrors.IsNotFound(err) {
		// The library would name the resource of the request that is being served.
		return found, apierrors.NewNotFound(from.DefaultQualifiedResource, name)
	}
	if err != nil {
		return found, err //nolint:wrapcheck // The library reads the error by its type.
	}
	return object.(T), nil
}

// Get implements lookup.Reader.
func (r *Registry) Get(ctx context.Context, like runtime.Object, namespace, name string, current bool) (runtime.Object, error) {
	if current {
		return get[runtime.Object](ctx, r.storeOf(like), namespace, name)
	}
	return cached[runtime.Object](ctx, r.storeOf(like), namespace, name)
}

// List implements lookup.Reader.
func (r *Registry) List(ctx context.Context, like runtime.Object, namespace string, current bool) ([]runtime.Object, error) {
	return listAt[runtime.Object](ctx, r.storeOf(like), namespace, current)
}

func (r *Registry) storeOf(like runtime.Object) *store {
	return r.byType[reflect.TypeOf(like)]
}
