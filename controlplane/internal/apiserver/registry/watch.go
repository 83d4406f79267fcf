package registry

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// WatchSelected follows the cache's objects of the type of like, and begins with those that it has.
func (r *Registry) WatchSelected(ctx context.Context, like runtime.Object, namespace string, selector labels.Selector) (watch.Interface, error) {
	from := r.storeOf(like)
	stream, err := from.Watch(request.WithNamespace(ctx, namespace), &internalversion.ListOptions{Watch: true, ResourceVersion: "0", LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", from.DefaultQualifiedResource, err)
	}
	return stream, nil
}
