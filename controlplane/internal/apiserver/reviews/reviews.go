// Package reviews serves authentication.k8s.io and authorization.k8s.io, whose objects are questions and are never stored.
package reviews

import (
	"context"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/controlplane/internal/apiserver/rbac"
)

// API answers by the server's own authenticators and authorizers.
type API struct {
	Tokens     authenticator.Token
	Authorizer authorizer.UnconditionalAuthorizer
	Policy     rbac.Policy
	// Audience is the API's own.
	Audience string
}

// Authentication returns that group's resources by their path.
func (a API) Authentication() map[string]rest.Storage {
	return byPath(
		newReview("TokenReview", &authenticationv1.TokenReview{}, a.reviewToken),
		newReview("SelfSubjectReview", &authenticationv1.SelfSubjectReview{}, reviewSelf),
	)
}

// Authorization returns that group's resources by their path.
func (a API) Authorization() map[string]rest.Storage {
	local := newReview("LocalSubjectAccessReview", &authorizationv1.LocalSubjectAccessReview{}, a.reviewLocalAccess)
	local.namespaced = true
	return byPath(
		local,
		newReview("SubjectAccessReview", &authorizationv1.SubjectAccessReview{}, a.reviewAccess),
		newReview("SelfSubjectAccessReview", &authorizationv1.SelfSubjectAccessReview{}, a.reviewOwnAccess),
		newReview("SelfSubjectRulesReview", &authorizationv1.SelfSubjectRulesReview{}, a.reviewOwnRules),
	)
}

func byPath(reviews ...review) map[string]rest.Storage {
	paths := map[string]rest.Storage{}
	for _, review := range reviews {
		paths[review.GetSingularName()+"s"] = review
	}
	return paths
}

// review is a resource whose only verb fills in the status.
type review struct {
	kind       string
	namespaced bool
	empty      runtime.Object
	answer     func(context.Context, runtime.Object) error
}

func newReview[T runtime.Object](kind string, empty T, answer func(context.Context, T) error) review {
	return review{kind: kind, empty: empty, answer: func(ctx context.Context, object runtime.Object) error { return answer(ctx, object.(T)) }}
}

func (r review) New() runtime.Object     { return r.empty.DeepCopyObject() }
func (review) Destroy()                  {}
func (r review) NamespaceScoped() bool   { return r.namespaced }
func (r review) GetSingularName() string { return strings.ToLower(r.kind) }

func (r review) Create(ctx context.Context, object runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	if err := admit(ctx, object); err != nil {
		return nil, err
	}
	return object, r.answer(ctx, object)
}
