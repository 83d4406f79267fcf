package policyrules

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
)

// maxComment is what nft can list.
const maxComment = 128

// policy is one version of one.
type policy struct {
	scope           Scope
	namespace, name string
	spec            *networkingv1.NetworkPolicySpec
	subjects        labels.Selector
	// parts is nil until the policy selects a pod of the node.
	parts *parts
}

// parts are what a policy puts in the table.
type parts struct {
	// entries name its chain on each path on which it allows something.
	entries    map[Path]string
	chains     map[string][]Rule
	selections map[firewall.Set]selection
	blocks     map[string][]netip.Prefix
}

func (p *policy) isolates(path Path) bool {
	if path.direction() == Egress {
		return slices.Contains(p.spec.PolicyTypes, networkingv1.PolicyTypeEgress)
	}
	return slices.Contains(p.spec.PolicyTypes, networkingv1.PolicyTypeIngress)
}

// builder compiles one policy.
type builder struct {
	*policy
	state  *policyfeed.State
	node   Node
	others []OtherNode
}

func (p *policy) compile(in Inputs) {
	p.parts = &parts{
		entries:    map[Path]string{},
		chains:     map[string][]Rule{},
		selections: map[firewall.Set]selection{},
		blocks:     map[string][]netip.Prefix{},
	}
	b := builder{p, in.States[p.scope], in.Node, in.Others}
	if p.isolates(Ingress) {
		for _, rule := range p.spec.Ingress {
			b.addIngress(rule)
		}
	}
	if p.isolates(Egress) {
		for _, rule := range p.spec.Egress {
			b.addEgress(rule)
		}
	}
}

func (b builder) add(path Path, rules ...Rule) {
	if len(rules) == 0 {
		return
	}
	fullName := b.namespace + "/" + b.name
	chain := nameOf(string(path), fmt.Sprint(b.scope, " ", fullName))
	b.parts.entries[path] = chain
	b.parts.chains[chain] = append(b.parts.chains[chain], rules...)
	b.parts.chains[chain][0].Comment = fullName[:min(len(fullName), maxComment)]
}

func (b builder) addIngress(rule networkingv1.NetworkPolicyIngressRule) {
	ports := b.portRules(rule.Ports, true)
	b.add(Ingress, b.combine(b.peerRules(rule.From, firewall.Source), ports)...)
	if b.admits(rule.From, proxyPods(), b.node.Address, b.node.ProxySources[b.scope]) {
		b.add(FromProxy, ports...)
	}
}

func (b builder) addEgress(rule networkingv1.NetworkPolicyEgressRule) {
	b.add(Egress, b.combine(b.peerRules(rule.To, firewall.Destination), b.portRules(rule.Ports, false))...)
	b.add(Egress, b.nameServerRules(rule)...)
	b.add(ToProxy, b.proxyRules(rule)...)
}

func (b builder) use(s selection) (set string) {
	b.parts.selections[s.set()] = s
	return s.set().Name
}

// peerRules has one rule without a match for an empty list, and none for peers that no IPv4 packet can be.
func (b builder) peerRules(peers []networkingv1.NetworkPolicyPeer, field firewall.Key) (rules []Rule) {
	if len(peers) == 0 {
		return []Rule{{}}
	}
	var ranges []netip.Prefix
	for _, peer := range peers {
		if peer.IPBlock != nil {
			ranges = append(ranges, rangesOf(peer.IPBlock)...)
		} else {
			rules = append(rules, Rule{Peer: field, Addresses: b.use(selectionOf(b.scope, b.namespace, peer))})
		}
	}
	if field == firewall.Source {
		ranges = append(ranges, tunnelEndsFor(ranges, b.others)...)
	}
	switch len(ranges) {
	case 0:
		return rules
	case 1:
		return append(rules, Rule{Peer: field, Prefix: ranges[0]})
	}
	set := nameOf("block", fmt.Sprint(ranges))
	b.parts.blocks[set] = ranges
	return append(rules, Rule{Peer: field, Addresses: set})
}

// protocolNumber is one that IANA reserves for a protocol that Berth does not know, so that such a port allows nothing.
func protocolNumber(protocol v1.Protocol) byte {
	switch protocol {
	case v1.ProtocolTCP:
		return unix.IPPROTO_TCP
	case v1.ProtocolUDP:
		return unix.IPPROTO_UDP
	case v1.ProtocolSCTP:
		return unix.IPPROTO_SCTP
	}
	return unix.IPPROTO_RAW
}

// portRules has one rule without a match for an empty list. A name is that of a port of the receiver, whichever pod that is.
func (b builder) portRules(ports []networkingv1.NetworkPolicyPort, toOwnPods bool) (rules []Rule) {
	if len(ports) == 0 {
		return []Rule{{}}
	}
	for _, port := range ports {
		protocol := ptr.Deref(port.Protocol, v1.ProtocolTCP)
		rule := Rule{Protocol: protocolNumber(protocol)}
		switch {
		case port.Port == nil:
		case port.Port.Type == intstr.String:
			rule.NamedPort = b.use(selection{scope: b.scope, namespaces: labels.Everything(), portName: port.Port.StrVal, protocol: protocol, onlyOwn: toOwnPods})
		default:
			rule.Ports = [2]uint16{uint16(port.Port.IntVal), uint16(ptr.Deref(port.EndPort, port.Port.IntVal))}
		}
		rules = append(rules, rule)
	}
	return rules
}

// combine allows each peer each port. With several of both, the ports get a chain, so that the rules are their sum and not their product.
func (b builder) combine(peers, ports []Rule) (rules []Rule) {
	if len(peers) > 1 && len(ports) > 1 {
		chain := nameOf("ports", fmt.Sprint(ports))
		b.parts.chains[chain] = ports
		ports = []Rule{{Jump: chain}}
	}
	for _, peer := range peers {
		for _, rule := range ports {
			rule.Peer, rule.Addresses, rule.Prefix = peer.Peer, peer.Addresses, peer.Prefix
			rules = append(rules, rule)
		}
	}
	return rules
}
