package authz

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/noderules"
	"berth/controlplane/internal/bootstrap/join"
	"berth/internal/api/localpath"
	"berth/internal/api/policyfeed"
	"berth/internal/trust"
)

// Pods finds pods.
type Pods interface {
	Pod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	CachedPod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	PodsOn(ctx context.Context, node, namespace string, current bool) ([]v1.Pod, error)
}

// Volumes finds volumes.
type Volumes interface {
	PersistentVolume(ctx context.Context, name string) (*v1.PersistentVolume, error)
}

// NameBindings is join.NameBindings.
type NameBindings interface {
	Holds(ctx context.Context, node, key string) (bool, error)
}

// Nodes allows a node what package noderules says, as long as its name is bound to its key.
type Nodes struct {
	Pods         Pods
	Volumes      Volumes
	Stored       lookup.Reader
	NameBindings NameBindings
}

// Authorize has no opinion on a caller that is not a node. A node gets no more than this from a later authorizer.
func (n Nodes) Authorize(ctx context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	caller := authn.CallerOf(attributes.GetUser())
	if caller.Node == "" {
		return authorizer.DecisionNoOpinion, "", nil
	}
	allowed, rule, err := n.allows(ctx, caller, attributes)
	switch {
	case err != nil:
		// With no opinion the union would drop the error, and the node take an outage for a refusal.
		return authorizer.DecisionDeny, "", err
	case allowed:
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionDeny, rule, nil
}

func (n Nodes) allows(ctx context.Context, caller join.Caller, attributes authorizer.Attributes) (allowed bool, rule string, err error) {
	// A node has no key when an administrator impersonates it.
	if caller.Key != "" {
		if holds, err := n.NameBindings.Holds(ctx, caller.Node, caller.Key); !holds {
			return false, fmt.Sprintf("this key no longer holds the name %q; join again with a new token", caller.Node), err
		}
	}
	if attributes.IsResourceRequest() {
		return n.allowsResource(ctx, nodeRequest(caller.Node, attributes))
	}
	allowed = asksFor(attributes, http.MethodPost, trust.CertificatesPath) || asksFor(attributes, http.MethodGet, "/version", "/api", "/apis", trust.RangesPath)
	return allowed || asksForPolicies(attributes) || asksToDialBack(attributes, caller.Node), "a node has no access to this path", nil
}

func asksForPolicies(attributes authorizer.Attributes) bool {
	path := attributes.GetPath()
	return asksFor(attributes, http.MethodGet, path) && (path == policyfeed.Path || strings.HasPrefix(path, policyfeed.RevisionPath))
}

func nodeRequest(node string, attributes authorizer.Attributes) noderules.Request {
	r := noderules.Request{
		Node:      node,
		Verb:      attributes.GetVerb(),
		Namespace: attributes.GetNamespace(),
		Name:      attributes.GetName(),
		Resource:  schema.GroupResource{Group: attributes.GetAPIGroup(), Resource: attributes.GetResource()}.String(),
	}
	if subresource := attributes.GetSubresource(); subresource != "" {
		r.Resource += "/" + subresource
	}
	// A selector that does not parse selects no node.
	requirements, _ := attributes.GetFieldSelector()
	for _, requirement := range requirements {
		if requirement.Field == "spec.nodeName" && requirement.Operator != selection.NotEquals {
			r.SelectedNode = requirement.Value
		}
	}
	labelRequirements, _ := attributes.GetLabelSelector()
	for _, requirement := range labelRequirements {
		if requirement.Key() == localpath.NodeLabel && requirement.Operator() == selection.Equals {
			r.SelectedNodeLabel = requirement.ValuesUnsorted()[0]
		}
	}
	return r
}

func (n Nodes) allowsResource(ctx context.Context, r noderules.Request) (allowed bool, rule string, err error) {
	when, rule := noderules.Decide(r)
	switch when {
	case noderules.IfOwnPod:
		// The cache may show an earlier pod of that name. The pods' store and admission cover that too.
		if pod, err := n.Pods.CachedPod(ctx, r.Namespace, r.Name); err == nil && pod.Spec.NodeName == r.Node {
			return true, "", nil
		}
		pod, err := n.Pods.Pod(ctx, r.Namespace, r.Name)
		if apierrors.IsNotFound(err) {
			// A node has to learn that its pod is gone. The pods' store and admission cover one that appears meanwhile.
			return true, "", nil
		}
		return err == nil && pod.Spec.NodeName == r.Node, rule, err
	case noderules.IfUsed:
		allowed, err = n.isUsed(ctx, r)
		return allowed, rule, err
	case noderules.IfOwnVolume:
		allowed, err = n.isOwnVolume(ctx, r)
		return allowed, rule, err
	}
	return when == noderules.Always, rule, nil
}

func (n Nodes) isOwnVolume(ctx context.Context, r noderules.Request) (bool, error) {
	volume, err := n.Volumes.PersistentVolume(ctx, r.Name)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	node, _ := localpath.NodeOf(volume)
	claim := volume.Spec.ClaimRef
	if node == r.Node || claim == nil || claim.Namespace == "" {
		return node == r.Node, nil
	}
	return n.isUsed(ctx, noderules.Request{Node: r.Node, Resource: noderules.ClaimsResource, Namespace: claim.Namespace, Name: claim.Name})
}

// isUsed has only a refusal wait for the cache to catch up with etcd.
func (n Nodes) isUsed(ctx context.Context, r noderules.Request) (bool, error) {
	if used, _ := n.uses(ctx, r, false); used {
		return true, nil
	}
	return n.uses(ctx, r, true)
}

func (n Nodes) uses(ctx context.Context, r noderules.Request, current bool) (bool, error) {
	if used, err := n.podsUse(ctx, r, current); used || err != nil {
		return used, err
	}
	return n.ingressesUse(ctx, r, current)
}

func (n Nodes) podsUse(ctx context.Context, r noderules.Request, current bool) (bool, error) {
	pods, err := n.Pods.PodsOn(ctx, r.Node, r.Namespace, current)
	for i := range pods {
		if slices.Contains(noderules.References(&pods[i]), noderules.Reference{Resource: r.Resource, Name: r.Name}) {
			return true, nil
		}
	}
	return false, err
}
