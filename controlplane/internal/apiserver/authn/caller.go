package authn

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/noderules"
	"berth/controlplane/internal/bootstrap/join"
)

// What a user's extra values hold for join.Caller.
const (
	extraToken   = "berth.io/token"
	extraKey     = "berth.io/key"
	extraExpired = "berth.io/expired"
)

// CallerOf says whether a user is an administrator, a join token or a node. It may be none of them.
func CallerOf(u user.Info) join.Caller {
	extra := func(name string) string { return strings.Join(u.GetExtra()[name], "") }
	caller := join.Caller{TokenID: extra(extraToken), Admin: slices.Contains(u.GetGroups(), user.SystemPrivilegedGroup)}
	if node, isNode := NodeOf(u); isNode {
		caller.Node = node
		caller.Key = extra(extraKey)
		caller.Expired = extra(extraExpired) != ""
	}
	return caller
}

// IsReserved reports whether a user name is of the sort that only the cluster gives out.
func IsReserved(name string) bool {
	return strings.HasPrefix(name, "system:") || strings.HasPrefix(name, "berth:")
}

// NodeOf returns the node that a user is, if it is one.
func NodeOf(u user.Info) (node string, isNode bool) {
	return noderules.NodeOf(u.GetName(), u.GetGroups())
}

// NodeFrom returns the node that makes a request, if one does.
func NodeFrom(ctx context.Context) (node string, isNode bool) {
	u, known := request.UserFrom(ctx)
	if !known {
		return "", false
	}
	return NodeOf(u)
}
