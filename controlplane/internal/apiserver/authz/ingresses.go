package authz

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/noderules"
	"berth/internal/api/networking"
)

// ingressesUse goes by what the controller has found to be a certificate or a list of users, so naming any other Secret in an Ingress shows it to no node.
func (n Nodes) ingressesUse(ctx context.Context, r noderules.Request, current bool) (bool, error) {
	if r.Resource != "secrets" {
		return false, nil
	}
	ingresses, err := lookup.List[*networkingv1.Ingress](ctx, n.Stored, r.Namespace, current)
	uses := func(ingress *networkingv1.Ingress) bool {
		_, listed := networking.StateOf(ingress).SecretVersions()[r.Name]
		return listed
	}
	if !slices.ContainsFunc(ingresses, uses) {
		return false, err
	}
	node, err := lookup.Get[*v1.Node](ctx, n.Stored, "", r.Node, current)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && networking.MayServeIngresses(node), err
}
