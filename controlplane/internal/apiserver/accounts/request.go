package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/noderules"
	"berth/internal/api/catalog"
)

const (
	defaultSeconds = 3600
	minSeconds     = 600
	maxSeconds     = 1 << 32
	extendedLife   = 365 * 24 * time.Hour
)

// Requests is the subresource serviceaccounts/token.
type Requests struct{ Issuer *Issuer }

// New implements rest.Storage.
func (Requests) New() runtime.Object { return &authenticationv1.TokenRequest{} }

// Destroy implements rest.Storage.
func (Requests) Destroy() {}

// GroupVersionKind implements rest.GroupVersionKindProvider.
func (Requests) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")
}

// Create implements rest.NamedCreater.
func (r Requests) Create(ctx context.Context, name string, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	wanted := object.(*authenticationv1.TokenRequest)
	if wanted.Name != "" && wanted.Name != name {
		problem := field.Invalid(field.NewPath("metadata", "name"), wanted.Name, "must be the ServiceAccount's, or empty")
		return nil, apierrors.NewInvalid(r.GroupVersionKind(schema.GroupVersion{}).GroupKind(), name, field.ErrorList{problem})
	}
	spec := &wanted.Spec
	if len(spec.Attestations) > 0 {
		return nil, apierrors.NewBadRequest("spec.attestations is not supported")
	}
	spec.ExpirationSeconds = cmp.Or(spec.ExpirationSeconds, new(int64(defaultSeconds)))
	if seconds := *spec.ExpirationSeconds; seconds < minSeconds || seconds > maxSeconds {
		problem := field.Invalid(field.NewPath("spec", "expirationSeconds"), seconds, "must be from 10 minutes to 2^32 seconds")
		return nil, apierrors.NewInvalid(r.GroupVersionKind(schema.GroupVersion{}).GroupKind(), name, field.ErrorList{problem})
	}
	account, err := findWithUID[*v1.ServiceAccount](ctx, r.Issuer.Stored, request.NamespaceValue(ctx), reference{name, wanted.UID})
	if err != nil {
		return nil, err
	}
	bound, err := r.bind(ctx, account, spec)
	if err != nil {
		return nil, err
	}
	if err := admit(ctx, wanted); err != nil {
		return nil, err
	}

	now := time.Now()
	forAPI := len(spec.Audiences) == 0
	if forAPI {
		spec.Audiences = []string{r.Issuer.URL}
	}
	expires := now.Add(time.Duration(*spec.ExpirationSeconds) * time.Second)
	wanted.ObjectMeta = metav1.ObjectMeta{Namespace: account.Namespace, Name: name, UID: account.UID, CreationTimestamp: metav1.NewTime(now)}
	wanted.Status = authenticationv1.TokenRequestStatus{ExpirationTimestamp: metav1.NewTime(expires)}
	if len(options.DryRun) > 0 {
		return wanted, nil
	}
	// The node goes by the status, and so replaces the token within the hour all the same.
	if r.Issuer.ExtendMounted && forAPI && bound.Pod != nil && *spec.ExpirationSeconds == MountedTokenSeconds {
		expires = now.Add(extendedLife)
	}
	content := r.Issuer.claimsOf(account, spec.Audiences, now)
	content.Kubernetes = bound
	content.ExpiresAt = jwt.NewNumericDate(expires)
	content.ID = string(uuid.NewUUID())
	audit.AddAuditAnnotation(ctx, serviceaccount.IssuedCredentialIDAuditAnnotationKey, infoOf(&content).CredentialID)
	wanted.Status.Token, err = r.Issuer.sign(content)
	return wanted, err
}

func (r Requests) bind(ctx context.Context, account *v1.ServiceAccount, spec *authenticationv1.TokenRequestSpec) (bound binding, err error) {
	stored := r.Issuer.Stored
	bound = binding{Namespace: account.Namespace, Account: reference{account.Name, account.UID}}
	target := spec.BoundObjectRef
	if _, isNode := authn.NodeFrom(ctx); isNode && (target == nil || target.Kind != "Pod" || target.UID == "") {
		return bound, forbidden(account, errors.New("a node can only get tokens that are bound to a pod by its UID"))
	}
	if target == nil {
		return bound, nil
	}
	named := reference{target.Name, target.UID}
	switch schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind() {
	case schema.GroupKind{Kind: "Pod"}:
		return r.bindToPod(ctx, account, spec, bound)
	case schema.GroupKind{Kind: "Secret"}:
		bound.Secret, err = referTo[*v1.Secret](ctx, stored, account.Namespace, named)
	case schema.GroupKind{Kind: "Node"}:
		bound.Node, err = referTo[*v1.Node](ctx, stored, "", named)
	default:
		err = apierrors.NewBadRequest("a token can be bound to a Pod, a Secret or a Node, not to a " + target.Kind)
	}
	return bound, err
}

func (r Requests) bindToPod(ctx context.Context, account *v1.ServiceAccount, spec *authenticationv1.TokenRequestSpec, bound binding) (binding, error) {
	stored := r.Issuer.Stored
	named := reference{spec.BoundObjectRef.Name, spec.BoundObjectRef.UID}
	pod, err := findWithUID[*v1.Pod](ctx, stored, account.Namespace, named)
	if err == nil && pod.Spec.NodeName == "" {
		// The node may have heard of its pod from another server.
		pod, err = getWithUID[*v1.Pod](ctx, stored, account.Namespace, named)
	}
	if err != nil {
		return bound, err
	}
	if node, isNode := authn.NodeFrom(ctx); isNode {
		if err := noderules.CheckTokenRequest(node, pod, spec.Audiences); err != nil {
			return bound, forbidden(account, err)
		}
	}
	if NameOf(&pod.Spec) != account.Name {
		return bound, apierrors.NewBadRequest(fmt.Sprintf("pod %s runs as the ServiceAccount %s", pod.Name, NameOf(&pod.Spec)))
	}
	bound.Pod = &reference{pod.Name, pod.UID}
	if pod.Spec.NodeName != "" {
		bound.Node = &reference{Name: pod.Spec.NodeName}
		if node, err := lookup.Get[*v1.Node](ctx, stored, "", pod.Spec.NodeName, false); err == nil {
			bound.Node.UID = node.UID
		}
	}
	return bound, nil
}

func forbidden(account *v1.ServiceAccount, reason error) error {
	return apierrors.NewForbidden(v1.Resource("serviceaccounts"), account.Name, reason)
}

func referTo[T catalog.Object](ctx context.Context, stored lookup.Reader, namespace string, named reference) (*reference, error) {
	object, err := findWithUID[T](ctx, stored, namespace, named)
	if err != nil {
		return nil, err
	}
	return &reference{object.GetName(), object.GetUID()}, nil
}

// findWithUID trusts the cache only where a UID shows that it has the very object.
func findWithUID[T catalog.Object](ctx context.Context, stored lookup.Reader, namespace string, named reference) (T, error) {
	if object, err := lookup.Get[T](ctx, stored, namespace, named.Name, false); err == nil && object.GetUID() == named.UID {
		return object, nil
	}
	return getWithUID[T](ctx, stored, namespace, named)
}

func getWithUID[T catalog.Object](ctx context.Context, stored lookup.Reader, namespace string, named reference) (T, error) {
	object, err := lookup.Get[T](ctx, stored, namespace, named.Name, true)
	if err == nil && named.UID != "" && object.GetUID() != named.UID {
		err = apierrors.NewConflict(v1.Resource("serviceaccounts/token"), named.Name, errors.New("the object of that name has another UID"))
	}
	return object, err
}
