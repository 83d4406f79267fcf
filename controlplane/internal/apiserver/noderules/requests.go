// Package noderules decides what a node may read and write. It is pure: it knows no store.
package noderules

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/localpath"
	"berth/internal/trust"
)

// NodeOf returns the node that a user is, if it is one.
func NodeOf(user string, groups []string) (node string, isNode bool) {
	node, isNode = strings.CutPrefix(user, trust.NodeUserPrefix)
	return node, isNode && node != "" && slices.Contains(groups, trust.NodeGroup)
}

// Request is a node's request for a resource.
type Request struct {
	Node, Verb string
	// Resource is as in pods, pods/status or leases.coordination.k8s.io.
	Resource string
	// Name is also that of a list or watch with a metadata.name selector. A create has none.
	Namespace, Name string
	// SelectedNode is what a field selector requires of spec.nodeName.
	SelectedNode string
	// SelectedNodeLabel is what a label selector requires of localpath.NodeLabel.
	SelectedNodeLabel string
}

// Condition is what must hold for a request to be allowed.
type Condition int

const (
	Never Condition = iota
	Always
	// IfOwnPod needs the named pod to be bound to the node, or to be missing.
	IfOwnPod
	// IfUsed needs a pod of the node to use the named ConfigMap, Secret or claim, or an Ingress that it serves to use the Secret.
	IfUsed
	// IfOwnVolume needs the named volume to be stored on the node, or its claim to be used by a pod of the node.
	IfOwnVolume
)

// Decide returns when a request is allowed, and the rule to quote if it is not. The contents of a write are checked later.
func Decide(r Request) (when Condition, rule string) {
	verb := func(verbs ...string) bool { return slices.Contains(verbs, r.Verb) }
	reads := verb("get", "list", "watch")
	own := r.Name == r.Node
	switch r.Resource {
	case "pods":
		rule = "a node can only read and delete its own pods, and create mirror pods; to list or watch, select spec.nodeName=" + r.Node
		if verb("get", "delete") {
			return IfOwnPod, rule
		}
		return only(Always, verb("create") || verb("list", "watch") && r.SelectedNode == r.Node), rule
	case "pods/status":
		return only(IfOwnPod, verb("get", "update", "patch")), "a node can only write the status of its own pods"
	case "configmaps", "secrets":
		return only(IfUsed, reads && r.Namespace != "" && r.Name != ""), "a node can only read, by name, what its pods and its Ingresses use"
	case ClaimsResource:
		return only(IfUsed, verb("get") && r.Namespace != "" && r.Name != ""), "a node can only get the claims that its pods use"
	case "persistentvolumes":
		rule = "a node can only read the volumes that its pods use or that it stores; to list or watch, select " + localpath.NodeLabel + "=" + localpath.LabelValue(r.Node)
		if verb("get", "update") {
			return IfOwnVolume, rule
		}
		return only(Always, verb("list", "watch") && r.SelectedNodeLabel == localpath.LabelValue(r.Node)), rule
	case "services", "endpointslices.discovery.k8s.io", "ingresses.networking.k8s.io":
		return only(Always, reads), "a node can only read Services, their endpoints and Ingresses"
	case "runtimeclasses.node.k8s.io":
		return only(Always, reads), "a node can only read RuntimeClasses"
	case "nodes", "nodes/status":
		// It needs the others' ranges and addresses to reach their pods.
		return only(Always, verb("create") || reads || own && verb("update", "patch")), "a node can only write its own Node"
	case "leases.coordination.k8s.io":
		allowed := r.Namespace == v1.NamespaceNodeLease && (verb("create") || own && verb("get", "update", "patch"))
		return only(Always, allowed), "a node can only read and write its own Lease in " + v1.NamespaceNodeLease
	case "serviceaccounts/token":
		return only(Always, verb("create")), "a node can only ask for the tokens of its pods"
	case "tokenreviews.authentication.k8s.io", "subjectaccessreviews.authorization.k8s.io":
		// It asks about those who call its port.
		return only(Always, verb("create")), "a review can only be created"
	case "events":
		return only(Always, verb("create", "update", "patch")), "a node can only record Events"
	}
	return Never, "a node has no access to this resource"
}

func only(when Condition, holds bool) Condition {
	if holds {
		return when
	}
	return Never
}
