package manager

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"berth/internal/controller/cache"
)

// Client is all that the controllers need of whatever stores the objects. Its errors are the API's.
//
// For a resource that is MetadataOnly, the reads return metav1.PartialObjectMetadata, and only SetOwnership and Delete are called.
// A write takes its object over. It is sent once, as a repeat would hide that the first may have taken effect.
type Client interface {
	// ListMetadata returns the newest objects of one namespace, or with "" of all.
	ListMetadata(ctx context.Context, resource cache.Resource, namespace string) (*metav1.PartialObjectMetadataList, error)
	// Get returns the newest version of an object. If there is none, the error is a NotFound whose details name it.
	Get(ctx context.Context, resource cache.Resource, key cache.Key) (runtime.Object, error)

	Create(ctx context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error)
	Update(ctx context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error)
	UpdateStatus(ctx context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error)
	// SetOwnership writes the object's owner references and finalizers, if its resource version is the stored one. It does not keep the object.
	SetOwnership(ctx context.Context, resource cache.Resource, object cache.Object) error
	Delete(ctx context.Context, resource cache.Resource, key cache.Key, options *metav1.DeleteOptions) error
	Bind(ctx context.Context, binding *v1.Binding) error
}

// Source is a store that the state must follow, as it is not the store itself.
type Source interface {
	// List returns the newest objects of all namespaces. They must not be changed.
	List(ctx context.Context, resource cache.Resource) (runtime.Object, error)
	// Watch goes on from a resource version. An event's object may be a runtime.CacheableObject.
	Watch(ctx context.Context, resource cache.Resource, version string) (watch.Interface, error)
}
