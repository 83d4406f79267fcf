package authz

import (
	"context"
	"net/http"
	"path"
	"strings"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/internal/trust"
)

// asksToDialBack matches a node's request for its own orders, and the connections that it then opens.
func asksToDialBack(attributes authorizer.Attributes, node string) bool {
	own, asked := trust.DialBackPath(node), attributes.GetPath()
	return asksFor(attributes, http.MethodGet, own) || path.Dir(asked) == own && asksFor(attributes, http.MethodPost, path.Clean(asked))
}

// authorizeOtherServer lets the servers pass the nodes' connections to each other.
func authorizeOtherServer(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	asked := path.Clean(attributes.GetPath())
	if attributes.GetUser().GetName() == trust.ControlPlaneUser && strings.HasPrefix(asked, trust.DialBackPrefix) && asksFor(attributes, http.MethodPost, asked) {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}
