package policyrules

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
)

// selection is what a set holds: the addresses of some pods, or those with their ports of one name.
type selection struct {
	scope Scope
	// namespace is the only one, unless namespaces is set.
	namespace        string
	namespaces, pods labels.Selector
	portName         string
	protocol         v1.Protocol
	// onlyOwn leaves out the pods of other nodes.
	onlyOwn bool
}

func selectionOf(scope Scope, namespace string, peer networkingv1.NetworkPolicyPeer) selection {
	if peer.NamespaceSelector == nil {
		return selection{scope: scope, namespace: namespace, pods: policyfeed.Selector(peer.PodSelector)}
	}
	return selection{scope: scope, namespaces: policyfeed.Selector(peer.NamespaceSelector), pods: policyfeed.Selector(peer.PodSelector)}
}

// set is the same for equal selections, so that policies share it.
func (s selection) set() firewall.Set {
	text := fmt.Sprintf("%d %q %q %q %t", s.scope, s.namespace, s.portName, s.protocol, s.onlyOwn)
	for _, selector := range []labels.Selector{s.namespaces, s.pods} {
		if selector != nil {
			text += fmt.Sprintf(" %t %q", selector.Empty(), selector)
		}
	}
	if s.portName != "" {
		return firewall.Set{Name: nameOf("ports", text), Key: firewall.Destination | firewall.Service}
	}
	return firewall.Set{Name: nameOf("pods", text), Key: firewall.Destination}
}

func (s selection) hasNamespace(name string, namespaceLabels map[string]string) bool {
	if s.namespaces == nil {
		return name == s.namespace
	}
	return s.namespaces.Matches(labels.Set(namespaceLabels))
}

func (s selection) hasNamespaceOf(state *policyfeed.State, name string) bool {
	if s.namespaces == nil || s.namespaces.Empty() {
		return s.hasNamespace(name, nil)
	}
	return s.hasNamespace(name, state.NamespaceLabels(name))
}

// portOf takes a pod of one of its namespaces. The port is 0 in a selection without a name.
func (s selection) portOf(pod policyfeed.Identity) (port uint16, selected bool) {
	if s.portName == "" {
		return 0, s.pods.Matches(labels.Set(pod.Labels))
	}
	port = pod.Port(s.portName, s.protocol)
	return port, port != 0
}
