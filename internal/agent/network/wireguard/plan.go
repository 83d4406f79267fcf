// Package wireguard encrypts the traffic between nodes.
//
// Two layers keep it from going in clear, and either does so alone: routes that lead only into the link, and a firewall table
// that drops what takes another way. Both are set for every other node, whether or not it has a key, and stay while the agent is down.
package wireguard

import (
	"net/netip"
	"slices"
	"strings"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/routes"
)

const (
	// LinkName is that of the node's WireGuard link.
	LinkName = routes.WireGuardName
	// DefaultPort is not WireGuard's usual one, which the machine's own VPN may have.
	DefaultPort = 51890
	// overhead is that of WireGuard over IPv4.
	overhead = 60
	// maxEndpoints bounds where one node can have the others send handshakes.
	maxEndpoints = 3
)

// MTU is that of the link, and of new pods.
func MTU(nodeAddress netip.Addr) int { return routes.UplinkMTU(nodeAddress) - overhead }

// Layout is what the encryption follows from.
type Layout struct {
	Self           clustercache.Peer
	Others         []clustercache.Peer
	Pods, Services netip.Prefix
	// Port is WireGuard's on this node.
	Port, DrainPort uint16
	// ClearPorts are TCP ports of the nodes' own addresses that stay outside WireGuard.
	ClearPorts []uint16
	// FixedAddress means that the user has named the node's address, which may be one that a NAT translates to the machine's.
	FixedAddress bool
}

// ClearPorts adds to the control plane's and the agent's ports those of SSH and etcd. All have encryption of their own,
// and must work without WireGuard: the keys come through them, and so does whoever repairs a node.
func ClearPorts(own ...uint16) []uint16 {
	const ssh, etcdClients, etcdPeers = 22, 2379, 2380
	ports := slices.DeleteFunc(append([]uint16{ssh, etcdClients, etcdPeers}, own...), func(port uint16) bool { return port == 0 })
	slices.Sort(ports)
	return slices.Compact(ports)
}

// plan is what the kernel is to have.
type plan struct {
	Layout
	// ranges and addresses are those of all other nodes.
	ranges, addresses []netip.Prefix
	peers             map[wgtypes.Key]peer
	// sharesAddress means that another node has this one's address, so that no peer takes it as a sender.
	sharesAddress bool
}

type peer struct {
	// allowed is what is sent to it, and all that it may send from.
	allowed   []netip.Prefix
	endpoints []netip.AddrPort
}

// plan is pure. A node's range is the control plane's word, but its key and its address are its own.
// So an address that two nodes claim leads to neither, and a node that copies another's key only gives that one its traffic.
func (l Layout) plan() plan {
	p := plan{Layout: l, peers: map[wgtypes.Key]peer{}}
	claims := map[netip.Addr]int{l.Self.Address: 1}
	for _, node := range l.Others {
		claims[node.Address]++
	}
	p.sharesAddress = claims[l.Self.Address] > 1
	for _, node := range l.Others {
		var allowed []netip.Prefix
		if node.Range.IsValid() {
			p.ranges = append(p.ranges, node.Range)
			allowed = append(allowed, node.Range)
		}
		if l.isOutside(node.Address) && node.Address != l.Self.Address {
			p.addresses = append(p.addresses, firewall.Only(node.Address))
			if claims[node.Address] == 1 {
				allowed = append(allowed, firewall.Only(node.Address))
			}
		}
		if key, err := wgtypes.ParseKey(node.WireGuardKey); err == nil {
			known := p.peers[key]
			p.peers[key] = peer{allowed: append(known.allowed, allowed...), endpoints: append(known.endpoints, l.endpointsOf(node)...)}
		}
	}
	slices.SortFunc(p.addresses, netip.Prefix.Compare)
	p.addresses = slices.Compact(p.addresses)
	return p
}

// isOutside holds for what can be a machine's address.
func (l Layout) isOutside(address netip.Addr) bool {
	return address.Is4() && address.IsGlobalUnicast() && !l.Pods.Contains(address) && !l.Services.Contains(address)
}

func (l Layout) endpointsOf(node clustercache.Peer) (endpoints []netip.AddrPort) {
	for text := range strings.SplitSeq(node.WireGuardEndpoints, ",") {
		if endpoint, err := netip.ParseAddrPort(text); err == nil && l.isOutside(endpoint.Addr()) && endpoint.Port() != 0 && len(endpoints) < maxEndpoints {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

// HasKey reports whether a node has published one.
func HasKey(node clustercache.Peer) bool {
	_, err := wgtypes.ParseKey(node.WireGuardKey)
	return err == nil
}

// IsEndpoint reports whether another machine could send there.
func IsEndpoint(endpoint netip.AddrPort) bool {
	return endpoint.Addr().Is4() && endpoint.Addr().IsGlobalUnicast() && endpoint.Port() != 0
}

// JoinEndpoints makes a value for clustercache.WireGuardEndpointsAnnotation. It leaves out what no other machine could use.
func JoinEndpoints(endpoints ...netip.AddrPort) string {
	var texts []string
	for _, endpoint := range endpoints {
		if IsEndpoint(endpoint) && !slices.Contains(texts, endpoint.String()) {
			texts = append(texts, endpoint.String())
		}
	}
	return strings.Join(texts, ",")
}
