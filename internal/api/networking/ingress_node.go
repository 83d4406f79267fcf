package networking

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"
)

const (
	// NodeAnnotation holds a NodeState as JSON. A node has it only while there is an Ingress to serve.
	NodeAnnotation = "io.berth.ingress"
	// NoIngressLabel keeps the Ingresses and their keys from a node, which cannot remove it.
	NoIngressLabel = v1.LabelNamespaceNodeRestriction + "/no-ingress"
)

// NodeState is what a node says about its ports for Ingresses.
type NodeState struct {
	// Serves means that at least one of the two ports is the helper's.
	Serves  bool   `json:"serves"`
	Problem string `json:"problem,omitempty"`
}

// NodeStateOf takes a damaged annotation for none.
func NodeStateOf(node *v1.Node) (state NodeState) {
	if json.Unmarshal([]byte(node.Annotations[NodeAnnotation]), &state) != nil {
		return NodeState{}
	}
	return state
}

// String is the annotation's value, or "" for the zero state.
func (s NodeState) String() string {
	if s == (NodeState{}) {
		return ""
	}
	// These fields always have a JSON form.
	text, _ := json.Marshal(s)
	return string(text)
}

// MayServeIngresses reports whether a node's labels let it.
func MayServeIngresses(node *v1.Node) bool {
	_, barred := node.Labels[NoIngressLabel]
	_, excluded := node.Labels[v1.LabelNodeExcludeBalancers]
	return !barred && !excluded
}
