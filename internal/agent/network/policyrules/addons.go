package policyrules

import (
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
	"berth/internal/helper/routing"
)

// The helper does the work of pods that a cluster of Kubernetes has. Policies are written for those, so it counts as them.

const (
	nameLabel = "app.kubernetes.io/name"
	dnsPort   = 53
	httpPort  = 80
	httpsPort = 443
)

func nameServerPods() []policyfeed.Identity {
	return []policyfeed.Identity{{
		Namespace: metav1.NamespaceSystem,
		Labels:    map[string]string{"k8s-app": "kube-dns"},
		Ports:     []policyfeed.Port{{Name: "dns", Protocol: v1.ProtocolUDP, Number: dnsPort}, {Name: "dns-tcp", Protocol: v1.ProtocolTCP, Number: dnsPort}},
	}}
}

func proxyPods() []policyfeed.Identity {
	const instanceLabel = "app.kubernetes.io/instance"
	return []policyfeed.Identity{
		{Namespace: metav1.NamespaceSystem, Labels: map[string]string{nameLabel: "berth-ingress"}},
		{Namespace: metav1.NamespaceSystem, Labels: map[string]string{nameLabel: "traefik", instanceLabel: "traefik-kube-system"}},
		{Namespace: "traefik", Labels: map[string]string{nameLabel: "traefik", instanceLabel: "traefik-traefik"}},
		{Namespace: "ingress-nginx", Labels: map[string]string{nameLabel: "ingress-nginx", instanceLabel: "ingress-nginx", "app.kubernetes.io/component": "controller"}},
	}
}

func isAddOnNamespace(name string) bool {
	return slices.ContainsFunc(slices.Concat(nameServerPods(), proxyPods()), func(pod policyfeed.Identity) bool { return pod.Namespace == name })
}

// selectsAny adds to each namespace the labels that Helm and the controllers' manifests would have given it.
func (s selection) selectsAny(addOns []policyfeed.Identity, state *policyfeed.State) bool {
	return slices.ContainsFunc(addOns, func(pod policyfeed.Identity) bool {
		namespaceLabels := map[string]string{"name": pod.Namespace, nameLabel: pod.Namespace}
		maps.Copy(namespaceLabels, state.NamespaceLabels(pod.Namespace))
		_, selected := s.portOf(pod)
		return selected && s.hasNamespace(pod.Namespace, namespaceLabels)
	})
}

// admits reports whether a list of peers has the helper, as one of some pods or by one of its addresses.
func (b builder) admits(peers []networkingv1.NetworkPolicyPeer, pods []policyfeed.Identity, addresses ...netip.Addr) bool {
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.IPBlock != nil {
			return containsAny(rangesOf(peer.IPBlock), addresses...)
		}
		return selectionOf(b.scope, b.namespace, peer).selectsAny(pods, b.state)
	})
}

// allowsPort reports whether a list of ports has one of the helper's, as the sender knows it.
func allowsPort(ports []networkingv1.NetworkPolicyPort, wanted policyfeed.Port) bool {
	number := int32(wanted.Number)
	return len(ports) == 0 || slices.ContainsFunc(ports, func(port networkingv1.NetworkPolicyPort) bool {
		switch {
		case ptr.Deref(port.Protocol, v1.ProtocolTCP) != wanted.Protocol:
			return false
		case port.Port == nil:
			return true
		case port.Port.Type == intstr.String:
			return port.Port.StrVal == wanted.Name
		}
		return port.Port.IntVal <= number && number <= ptr.Deref(port.EndPort, port.Port.IntVal)
	})
}

func (b builder) nameServerRules(rule networkingv1.NetworkPolicyEgressRule) (rules []Rule) {
	for _, server := range b.node.NameServers {
		if !server.IsValid() || !b.admits(rule.To, nameServerPods(), server.Addr()) {
			continue
		}
		for _, port := range nameServerPods()[0].Ports {
			if allowsPort(rule.Ports, port) {
				rules = append(rules, Rule{
					Peer: firewall.Destination, Prefix: firewall.Only(server.Addr()),
					Protocol: protocolNumber(port.Protocol), Ports: [2]uint16{server.Port(), server.Port()},
				})
			}
		}
	}
	return rules
}

// proxyRules go by the node's address and ports, from which the helper's have been translated. No selector counts, as only
// an ipBlock could let a pod reach the proxy of another node.
func (b builder) proxyRules(rule networkingv1.NetworkPolicyEgressRule) (rules []Rule) {
	if !b.admits(rule.To, nil, b.node.Address) {
		return nil
	}
	if len(rule.Ports) == 0 {
		return []Rule{{}}
	}
	for _, port := range []struct{ ofNode, ofHelper uint16 }{{httpPort, routing.HTTPPort}, {httpsPort, routing.HTTPSPort}} {
		if allowsPort(rule.Ports, policyfeed.Port{Protocol: v1.ProtocolTCP, Number: port.ofNode}) {
			rules = append(rules, Rule{Protocol: unix.IPPROTO_TCP, Ports: [2]uint16{port.ofHelper, port.ofHelper}})
		}
	}
	return rules
}
