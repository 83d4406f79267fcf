package auth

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
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/noderules"
	"berth/controlplane/internal/bootstrap/join"
	"berth/internal/trust"
)

// Pods finds pods.
type Pods interface {
	Pod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	CachedPod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	PodsOn(ctx context.Context, node, namespace string, current bool) ([]v1.Pod, error)
}

// Authorizer allows an administrator everything, a node what it needs, a token to join, and anyone the health checks.
type Authorizer struct {
	Pods   Pods
	Claims join.Claims
}

// Authorize is an authorizer.AuthorizerFunc.
func (a Authorizer) Authorize(ctx context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	allowed, rule, err := a.allows(ctx, attributes)
	switch {
	case err != nil:
		return authorizer.DecisionNoOpinion, "", err
	case allowed:
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionDeny, rule, nil
}

func (a Authorizer) allows(ctx context.Context, attributes authorizer.Attributes) (allowed bool, rule string, err error) {
	caller := CallerOf(attributes.GetUser())
	asks := func(method string, paths ...string) bool {
		return !attributes.IsResourceRequest() && strings.EqualFold(attributes.GetVerb(), method) && slices.Contains(paths, attributes.GetPath())
	}
	switch {
	case caller.Admin, asks(http.MethodGet, "/healthz", "/livez", "/readyz"):
		return true, "", nil
	case caller.TokenID != "":
		return asks(http.MethodPost, trust.CertificatesPath), "a join token is only good for joining", nil
	case caller.Node == "":
		return false, "without an administrator's or a node's certificate, only the health checks are open", nil
	}
	// A node has no key when an administrator impersonates it.
	if caller.Key != "" {
		if holds, err := a.Claims.Holds(ctx, caller.Node, caller.Key); !holds {
			return false, fmt.Sprintf("this key no longer holds the name %q; join again with a new token", caller.Node), err
		}
	}
	if !attributes.IsResourceRequest() {
		return asks(http.MethodPost, trust.CertificatesPath) || asks(http.MethodGet, "/version", "/api", "/apis", trust.RangesPath), "a node has no access to this path", nil
	}
	return a.allowsNode(ctx, nodeRequest(caller.Node, attributes))
}

func nodeRequest(node string, attributes authorizer.Attributes) noderules.Request {
	r := noderules.Request{
		Node: node, Verb: attributes.GetVerb(), Namespace: attributes.GetNamespace(), Name: attributes.GetName(),
		Resource: schema.GroupResource{Group: attributes.GetAPIGroup(), Resource: attributes.GetResource()}.String(),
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
	return r
}

func (a Authorizer) allowsNode(ctx context.Context, r noderules.Request) (allowed bool, rule string, err error) {
	when, rule := noderules.Decide(r)
	switch when {
	case noderules.IfOwnPod:
		// The cache may show an earlier pod of that name. MayReadPod and Admission cover that too.
		if pod, err := a.Pods.CachedPod(ctx, r.Namespace, r.Name); err == nil && pod.Spec.NodeName == r.Node {
			return true, "", nil
		}
		pod, err := a.Pods.Pod(ctx, r.Namespace, r.Name)
		if apierrors.IsNotFound(err) {
			// A node has to learn that its pod is gone. MayReadPod and Admission cover one that appears meanwhile.
			return true, "", nil
		}
		return err == nil && pod.Spec.NodeName == r.Node, rule, err
	case noderules.IfUsed:
		// Only a refusal has to wait for the cache to catch up with etcd.
		if allowed, err = a.isUsed(ctx, r, false); !allowed {
			allowed, err = a.isUsed(ctx, r, true)
		}
		return allowed, rule, err
	}
	return when == noderules.Always, rule, nil
}

func (a Authorizer) isUsed(ctx context.Context, r noderules.Request, current bool) (bool, error) {
	pods, err := a.Pods.PodsOn(ctx, r.Node, r.Namespace, current)
	for i := range pods {
		if slices.Contains(noderules.References(&pods[i].Spec), noderules.Reference{Resource: r.Resource, Name: r.Name}) {
			return true, nil
		}
	}
	return false, err
}

// IsNode reports whether a request is a node's.
func IsNode(ctx context.Context) (isNode bool) {
	if u, known := request.UserFrom(ctx); known {
		_, isNode = nodeOf(u)
	}
	return isNode
}

// MayReadPod refuses a node a pod that is not its own.
func MayReadPod(ctx context.Context, pod *v1.Pod) error {
	if u, known := request.UserFrom(ctx); known {
		if node, isNode := nodeOf(u); isNode {
			if err := noderules.CheckOwnPod(node, pod); err != nil {
				return apierrors.NewForbidden(v1.Resource("pods"), pod.Name, err)
			}
		}
	}
	return nil
}
