package apiclient

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"berth/internal/trust"
)

const callTimeout = 30 * time.Second

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Resource is one kind, in one namespace or in all.
type Resource[T Object] struct {
	client                    *Client
	prefix, namespace, plural string
}

const corePrefix = "/api/v1"

// Pods are those of a namespace, or with "" those of all.
func (c *Client) Pods(namespace string) Resource[*v1.Pod] {
	return Resource[*v1.Pod]{c, corePrefix, namespace, "pods"}
}

// Nodes are the cluster's nodes.
func (c *Client) Nodes() Resource[*v1.Node] { return Resource[*v1.Node]{c, corePrefix, "", "nodes"} }

// Services are those of all namespaces.
func (c *Client) Services() Resource[*v1.Service] {
	return Resource[*v1.Service]{c, corePrefix, "", "services"}
}

// EndpointSlices are those of all namespaces.
func (c *Client) EndpointSlices() Resource[*discoveryv1.EndpointSlice] {
	return Resource[*discoveryv1.EndpointSlice]{c, "/apis/discovery.k8s.io/v1", "", "endpointslices"}
}

// ConfigMaps are those of a namespace.
func (c *Client) ConfigMaps(namespace string) Resource[*v1.ConfigMap] {
	return Resource[*v1.ConfigMap]{c, corePrefix, namespace, "configmaps"}
}

// Secrets are those of a namespace.
func (c *Client) Secrets(namespace string) Resource[*v1.Secret] {
	return Resource[*v1.Secret]{c, corePrefix, namespace, "secrets"}
}

// PersistentVolumeClaims are those of a namespace.
func (c *Client) PersistentVolumeClaims(namespace string) Resource[*v1.PersistentVolumeClaim] {
	return Resource[*v1.PersistentVolumeClaim]{c, corePrefix, namespace, "persistentvolumeclaims"}
}

// PersistentVolumes are the cluster's.
func (c *Client) PersistentVolumes() Resource[*v1.PersistentVolume] {
	return Resource[*v1.PersistentVolume]{c, corePrefix, "", "persistentvolumes"}
}

// RuntimeClasses have no namespace.
func (c *Client) RuntimeClasses() Resource[*nodev1.RuntimeClass] {
	return Resource[*nodev1.RuntimeClass]{c, "/apis/node.k8s.io/v1", "", "runtimeclasses"}
}

// Events are those of a namespace.
func (c *Client) Events(namespace string) Resource[*v1.Event] {
	return Resource[*v1.Event]{c, corePrefix, namespace, "events"}
}

// NodeLeases are the nodes' heartbeats.
func (c *Client) NodeLeases() Resource[*coordinationv1.Lease] {
	return Resource[*coordinationv1.Lease]{c, "/apis/coordination.k8s.io/v1", v1.NamespaceNodeLease, "leases"}
}

// TokenReviews ask Kubernetes whose a bearer token is.
func (c *Client) TokenReviews() Resource[*authenticationv1.TokenReview] {
	return Resource[*authenticationv1.TokenReview]{c, "/apis/authentication.k8s.io/v1", "", "tokenreviews"}
}

// AccessReviews ask Kubernetes what a caller may do.
func (c *Client) AccessReviews() Resource[*authorizationv1.SubjectAccessReview] {
	return Resource[*authorizationv1.SubjectAccessReview]{c, "/apis/authorization.k8s.io/v1", "", "subjectaccessreviews"}
}

// RequestToken asks Kubernetes for a token of a service account.
func (c *Client) RequestToken(ctx context.Context, namespace, account string, request *authenticationv1.TokenRequest) (*authenticationv1.TokenRequest, error) {
	accounts := Resource[*authenticationv1.TokenRequest]{c, corePrefix, namespace, "serviceaccounts"}
	return accounts.call(ctx, http.MethodPost, func(r *rest.Request) { r.Name(account).SubResource("token").Body(request) })
}

// RequestCertificate asks Berth's control plane for a certificate, which comes as PEM.
func (c *Client) RequestCertificate(ctx context.Context, request trust.Request) ([]byte, error) {
	conn, err := c.connect()
	if err != nil {
		return nil, err
	}
	certificate, err := PostCertificateRequest(ctx, conn.rest, request)
	return certificate, c.checked(err)
}

// PostCertificateRequest is RequestCertificate for a caller that has no kubeconfig yet.
func PostCertificateRequest(ctx context.Context, client *rest.RESTClient, request trust.Request) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("encoding the certificate request: %w", err)
	}
	result := client.Post().AbsPath(trust.CertificatesPath).Timeout(callTimeout).Body(body).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, fmt.Errorf("requesting a certificate: %w", err)
	}
	var response trust.Response
	body, err = result.Raw()
	if err == nil {
		err = json.Unmarshal(body, &response)
	}
	return []byte(response.Certificate), err
}

func (r Resource[T]) request(verb string) (*rest.Request, error) {
	conn, err := r.client.connect()
	if err != nil {
		return nil, err
	}
	return conn.rest.Verb(verb).AbsPath(r.prefix).NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.plural), nil
}

func (r Resource[T]) send(ctx context.Context, verb string, complete func(*rest.Request)) (runtime.Object, error) {
	request, err := r.request(verb)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	complete(request)
	answer, err := request.Do(ctx).Get()
	return answer, r.client.checked(err)
}

func (r Resource[T]) call(ctx context.Context, verb string, complete func(*rest.Request)) (object T, err error) {
	answer, err := r.send(ctx, verb, complete)
	if err != nil {
		return object, err
	}
	return r.typed(answer)
}

func (r Resource[T]) typed(answer runtime.Object) (T, error) {
	object, expected := answer.(T)
	if !expected {
		return object, fmt.Errorf("the API server answered a request for %s with a %T", r.plural, answer)
	}
	// They take memory, and a write without them leaves them as they are.
	object.SetManagedFields(nil)
	return object, nil
}

// Get reads the newest version.
func (r Resource[T]) Get(ctx context.Context, name string) (T, error) {
	return r.call(ctx, http.MethodGet, func(request *rest.Request) { request.Name(name) })
}

// Create returns the object as it was stored.
func (r Resource[T]) Create(ctx context.Context, object T) (T, error) {
	return r.call(ctx, http.MethodPost, func(request *rest.Request) { request.Body(object) })
}

// Update is conditional on the object's UID and resource version.
func (r Resource[T]) Update(ctx context.Context, object T) (T, error) {
	return r.call(ctx, http.MethodPut, func(request *rest.Request) { request.Name(object.GetName()).Body(object) })
}

// UpdateStatus is conditional as Update is.
func (r Resource[T]) UpdateStatus(ctx context.Context, object T) (T, error) {
	return r.call(ctx, http.MethodPut, func(request *rest.Request) { request.Name(object.GetName()).SubResource("status").Body(object) })
}

// DeleteNow deletes without grace, and is conditional as Update is. The UID alone would also match an object that a restore has brought back.
func (r Resource[T]) DeleteNow(ctx context.Context, object T) error {
	options := &metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
	}
	_, err := r.send(ctx, http.MethodDelete, func(request *rest.Request) { request.Name(object.GetName()).Body(options) })
	return err
}
