// Package loopback is the controllers' client of the API server in their own process.
//
// Most calls go straight to its stores. The rest go over HTTP: those that need the library's patching or tracking of
// managed fields, and those for resources of which the controllers know only the metadata.
package loopback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"berth/controlplane/internal/apiserver/registry"
	"berth/internal/api/stall"
	"berth/internal/controller/cache"
)

// Client implements manager.Client and manager.Source.
type Client struct {
	direct   registry.Direct
	rest     rest.Interface
	events   corev1.EventInterface
	metadata metadata.Interface
}

// New takes the two ways into one server.
func New(direct registry.Direct, config *rest.Config) (*Client, error) {
	core, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the controllers' client: %w", err)
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the controllers' metadata client: %w", err)
	}
	return &Client{direct: direct, rest: core.RESTClient(), events: core.Events(metav1.NamespaceAll), metadata: metadataClient}, nil
}

// List implements manager.Source.
func (c *Client) List(ctx context.Context, resource cache.Resource) (runtime.Object, error) {
	if resource.MetadataOnly {
		return c.ListMetadata(ctx, resource, metav1.NamespaceAll)
	}
	return c.direct.List(ctx, resource.GroupResource())
}

// Watch implements manager.Source.
func (c *Client) Watch(ctx context.Context, resource cache.Resource, version string) (watch.Interface, error) {
	if !resource.MetadataOnly {
		return c.direct.Watch(ctx, resource.GroupResource(), version)
	}
	stream, err := c.metadataOf(resource).Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", resource.GroupResource(), err)
	}
	return stream, nil
}

// ListMetadata implements manager.Client.
func (c *Client) ListMetadata(ctx context.Context, resource cache.Resource, namespace string) (*metav1.PartialObjectMetadataList, error) {
	list, err := c.metadataOf(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
	}
	return list, nil
}

// Get implements manager.Client.
func (c *Client) Get(ctx context.Context, resource cache.Resource, key cache.Key) (runtime.Object, error) {
	if !resource.MetadataOnly {
		return c.direct.Get(ctx, resource.GroupResource(), key)
	}
	if resource.Deleted {
		return nil, c.direct.ConfirmDeleted(ctx, resource.GroupResource(), key)
	}
	object, err := c.metadataOf(resource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", resource.Kind, key, err)
	}
	return object, nil
}

// Create implements manager.Client.
func (c *Client) Create(ctx context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error) {
	return c.direct.Create(ctx, resource.GroupResource(), object)
}

// Update implements manager.Client.
func (c *Client) Update(ctx context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error) {
	stored, err := c.direct.Update(ctx, resource.GroupResource(), object)
	if !errors.Is(err, registry.ErrManagedFields) {
		return stored, err
	}
	return send(ctx, c.write(http.MethodPut, resource, cache.KeyOf(object)).Body(object)).Get() //nolint:wrapcheck // Events quote the API's answer.
}

// UpdateStatus implements manager.Client.
func (c *Client) UpdateStatus(ctx context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error) {
	return c.direct.UpdateStatus(ctx, resource.GroupResource(), object)
}

// SetOwnership implements manager.Client.
func (c *Client) SetOwnership(ctx context.Context, resource cache.Resource, object cache.Object) error {
	patch, err := ownershipPatch(object)
	if err != nil {
		return err
	}
	request := c.write(http.MethodPatch, resource, cache.KeyOf(object)).SetHeader("Content-Type", string(types.MergePatchType))
	return send(ctx, request.Body(patch)).Error() //nolint:wrapcheck // Events quote the API's answer.
}

func ownershipPatch(object cache.Object) ([]byte, error) {
	type metadata struct {
		// A new object of the same name has another version, so the version stands for the UID too.
		ResourceVersion string                  `json:"resourceVersion"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		Finalizers      []string                `json:"finalizers"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {object.GetResourceVersion(), object.GetOwnerReferences(), object.GetFinalizers()}})
	if err != nil {
		return nil, fmt.Errorf("encoding a patch of owners and finalizers: %w", err)
	}
	return patch, nil
}

// Delete implements manager.Client.
func (c *Client) Delete(ctx context.Context, resource cache.Resource, key cache.Key, options *metav1.DeleteOptions) error {
	if !resource.MetadataOnly {
		return c.direct.Delete(ctx, resource.GroupResource(), key, options)
	}
	return send(ctx, c.write(http.MethodDelete, resource, key).Body(options)).Error() //nolint:wrapcheck // Events quote the API's answer.
}

// Bind implements manager.Client.
func (c *Client) Bind(ctx context.Context, binding *v1.Binding) error {
	return c.direct.Bind(ctx, binding)
}

func (c *Client) metadataOf(resource cache.Resource) metadata.Getter {
	return c.metadata.Resource(resource.GroupVersion().WithResource(resource.Plural))
}

// send takes any slow write for one that waits for a webhook, as the server's report does not come back over HTTP.
func send(ctx context.Context, request *rest.Request) rest.Result {
	defer stall.ReportUnlessDone(ctx)()
	return request.Do(ctx)
}

// write turns the library's retries off. They would hide that the first attempt may have taken effect.
func (c *Client) write(method string, resource cache.Resource, key cache.Key) *rest.Request {
	prefix := "/apis"
	if resource.Group == "" {
		prefix = "/api"
	}
	request := c.rest.Verb(method).AbsPath(prefix, resource.GroupVersion().String()).
		NamespaceIfScoped(key.Namespace, resource.Namespaced).Resource(resource.Plural).Name(key.Name).
		Timeout(stall.Timeout).MaxRetries(0)
	if resource.MetadataOnly {
		// Such a resource may have no protobuf encoding.
		request.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return request
}
