// Package isolation keeps strangers from what Berth has not published: pods, cluster IPs, DNS, the drain port and the tunnel.
//
// Its nftables tables only drop, and what another table accepts cannot undo that. They judge a connection's first packet
// after its address has been translated, and before it is routed: older kernels can look up a sender's route only there.
package isolation

import (
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
)

// The tables. The bridge's is apart, as one agent of a machine may be in a cluster and another not.
const (
	BridgeTable  = "berth-guard-bridge"
	ClusterTable = "berth-guard-cluster"
)

const (
	// entryChain picks the connections that are not for everybody, and sendersChain drops those of strangers.
	entryChain   = "prerouting"
	sendersChain = "senders"

	allowedSet   = "allowed"
	localPodSet  = "local-pods"
	guardedSet   = "guarded"
	nodeSet      = "nodes"
	remotePodSet = "remote-pods"
)

// Bridge is the built-in bridge.
type Bridge struct {
	Link string
	Pods netip.Prefix
	// RoutedPods are the node's other pods, and Allowed the further senders that the user has named.
	RoutedPods, Allowed []netip.Prefix
}

// Cluster is the cluster's network, as one node has it.
type Cluster struct {
	// Guarded are the ranges of the pods that Berth routes to.
	Guarded []netip.Prefix
	// LocalPods are on this node, and RemotePods on the others.
	LocalPods, RemotePods []netip.Prefix
	Nodes, Allowed        []netip.Prefix
	BridgeLink            string
	Tunnel                Tunnel
	// DNS is the address of the node's name server, if it has one.
	DNS       netip.Addr
	DrainPort uint16
}

// Tunnel is the VXLAN between the nodes.
type Tunnel struct {
	Link string
	Port uint16
	ID   uint32
}

func rule(phrases ...firewall.Rule) firewall.Rule { return slices.Concat(phrases...) }

func accept() firewall.Rule    { return firewall.Verdict(expr.VerdictAccept, "") }
func drop() firewall.Rule      { return firewall.Verdict(expr.VerdictDrop, "") }
func toSenders() firewall.Rule { return firewall.Verdict(expr.VerdictGoto, sendersChain) }

func from(set string) firewall.Rule {
	return append(firewall.Rule{firewall.Source(firewall.Word)}, firewall.In(set)...)
}
func to(set string) firewall.Rule {
	return append(firewall.Rule{firewall.Destination(firewall.Word)}, firewall.In(set)...)
}

// Table is pure.
func (b Bridge) Table() Table {
	return Table{
		name: BridgeTable,
		sets: map[string][]netip.Prefix{allowedSet: b.Allowed, localPodSet: b.RoutedPods},
		entry: []firewall.Rule{
			rule(firewall.UnderWay(), accept()),
			rule(firewall.ArrivesOn("lo"), accept()),
			rule(firewall.ArrivesOn(b.Link), accept()),
			// A stranger with a pod's address would be masqueraded like one.
			rule(firewall.Within(firewall.Source, b.Pods), firewall.AnswerLeavesBy(b.Link), drop()),
			rule(firewall.Translated(), accept()),
			// If the range overlaps the machine's own network by mistake, the machine stays reachable.
			rule(firewall.Within(firewall.Destination, b.Pods), firewall.NotToTheLinksAddress(), toSenders()),
		},
		senders: []firewall.Rule{
			rule(from(allowedSet), accept()),
			rule(from(localPodSet), firewall.AnswerLeavesTheSameWay(), accept()),
			drop(),
		},
	}
}

// Table is pure.
func (c Cluster) Table() Table {
	udpPort := func(port uint16) firewall.Rule {
		return rule(firewall.ProtocolIs(unix.IPPROTO_UDP), firewall.PortIs(port), firewall.ToLocal())
	}
	// Another program may use the port for a VXLAN with another ID.
	tunnelled := rule(udpPort(c.Tunnel.Port), firewall.VXLANIs(c.Tunnel.ID))
	entry := []firewall.Rule{
		rule(firewall.ArrivesOn("lo"), accept()),
		rule(tunnelled, from(nodeSet), accept()),
		rule(tunnelled, drop()),
		rule(firewall.UnderWay(), accept()),
		rule(from(localPodSet), firewall.AnswerLeavesTheSameWay(), accept()),
		// A stranger with a pod's address would be masqueraded like one.
		rule(from(localPodSet), from(guardedSet), drop()),
		rule(firewall.HasLabel(firewall.Unpublished), toSenders()),
		rule(firewall.Translated(), accept()),
		// If the range overlaps the machine's own network by mistake, the machine stays reachable.
		rule(to(guardedSet), firewall.NotToTheLinksAddress(), toSenders()),
		rule(udpPort(c.DrainPort), toSenders()),
	}
	if c.DNS.IsValid() {
		entry = append(entry, rule(firewall.Within(firewall.Destination, firewall.Only(c.DNS)), toSenders()))
	}
	return Table{
		name:  ClusterTable,
		sets:  map[string][]netip.Prefix{allowedSet: c.Allowed, localPodSet: c.LocalPods, guardedSet: c.Guarded, nodeSet: c.Nodes, remotePodSet: c.RemotePods},
		entry: entry,
		senders: []firewall.Rule{
			rule(firewall.ArrivesOn(c.Tunnel.Link), accept()),
			rule(firewall.ArrivesOn(c.BridgeLink), accept()),
			rule(from(allowedSet), accept()),
			rule(from(nodeSet), accept()),
			// Pods behind the tunnel come by no other way. Those on a shared link may, as ARP picks any of a machine's links.
			rule(firewall.AnswerLeavesBy(c.Tunnel.Link), drop()),
			rule(from(remotePodSet), accept()),
			drop(),
		},
	}
}
