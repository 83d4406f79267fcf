// Package authz decides what a caller may do. Each authorizer answers for its own callers, and has no opinion on the others.
package authz

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/union"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/trust"
)

// New returns the union of the authorizers. The first that allows or denies decides, and a request that none allows is refused.
func New(nodes Nodes, roles authorizer.AuthorizerFunc) (authorizer.Authorizer, error) {
	all, err := union.New(
		union.NamedAuthorizer{AuthorizerName: "administrators", Authorizer: authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup)},
		union.NamedAuthorizer{AuthorizerName: "health-checks", Authorizer: authorizer.AuthorizerFunc(authorizeHealthCheck)},
		union.NamedAuthorizer{AuthorizerName: "join-tokens", Authorizer: authorizer.AuthorizerFunc(authorizeJoinToken)},
		union.NamedAuthorizer{AuthorizerName: "nodes", Authorizer: authorizer.AuthorizerFunc(nodes.Authorize)},
		union.NamedAuthorizer{AuthorizerName: "servers", Authorizer: authorizer.AuthorizerFunc(authorizeOtherServer)},
		union.NamedAuthorizer{AuthorizerName: "own-routes", Authorizer: authorizer.AuthorizerFunc(guardOwnRoutes)},
		union.NamedAuthorizer{AuthorizerName: "rbac", Authorizer: roles},
	)
	if err != nil {
		return nil, fmt.Errorf("joining the authorizers: %w", err)
	}
	return all, nil
}

func authorizeHealthCheck(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	if asksFor(attributes, http.MethodGet, "/healthz", "/livez", "/readyz") {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}

func authorizeJoinToken(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	switch {
	case authn.CallerOf(attributes.GetUser()).TokenID == "":
		return authorizer.DecisionNoOpinion, "", nil
	case asksFor(attributes, http.MethodPost, trust.CertificatesPath):
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionDeny, "a join token is only good for joining", nil
}

// guardOwnRoutes keeps keys, users and snapshots from a role that allows every path, as those for monitoring often do.
func guardOwnRoutes(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	if !attributes.IsResourceRequest() && strings.HasPrefix(path.Clean(attributes.GetPath()), "/berth/") {
		return authorizer.DecisionDeny, "this path takes the administrator's own credential", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}

// asksFor matches a request that is not for a resource.
func asksFor(attributes authorizer.Attributes, method string, paths ...string) bool {
	return !attributes.IsResourceRequest() && strings.EqualFold(attributes.GetVerb(), method) && slices.Contains(paths, attributes.GetPath())
}
