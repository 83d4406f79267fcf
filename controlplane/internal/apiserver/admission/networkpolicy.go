package admission

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/policyfeed"
)

// unenforcedPolicy warns the writer of a NetworkPolicy of a node that will not enforce it.
type unenforcedPolicy struct{ stored lookup.Reader }

func (unenforcedPolicy) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (u unenforcedPolicy) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if _, isPolicy := write.GetObject().(*networkingv1.NetworkPolicy); !isPolicy {
		return nil
	}
	// A warning is no reason to refuse a policy.
	nodes, _ := lookup.List[*v1.Node](ctx, u.stored, "", false)
	nodes = slices.DeleteFunc(nodes, policyfeed.IsFollowedBy)
	if len(nodes) > 0 {
		warning.AddWarning(ctx, "", fmt.Sprintf("Berth does not enforce NetworkPolicies on %d node(s): %s %s", len(nodes), nodes[0].Name, policyfeed.WhyNotFollowed))
	}
	return nil
}
