// Package isolation keeps senders outside the cluster from what Berth has not published: pods, cluster IPs, DNS, the drain port and the tunnel.
//
// Its nftables tables only drop and label, and what another table accepts cannot undo that. They judge a connection's first packet
// after its address has been translated, and before it is routed: older kernels can look up a sender's route only there.
package isolation

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
)

// BridgeTable is apart from ClusterTable, as one agent of a machine may be in a cluster and another not.
func BridgeTable() firewall.Table {
	return firewall.Table{Family: firewall.IPv4, Name: "berth-guard-bridge"}
}

// ClusterTable isolates the cluster's network.
func ClusterTable() firewall.Table {
	return firewall.Table{Family: firewall.IPv4, Name: "berth-guard-cluster"}
}

const (
	// entryChain picks the connections that are not for everybody, and sendersChain drops those from outside.
	entryChain   = "prerouting"
	sendersChain = "senders"

	allowedSet   = "allowed"
	localPodSet  = "local-pods"
	protectedSet = "guarded"
	nodeSet      = "nodes"
	remotePodSet = "remote-pods"
	serverSet    = "servers"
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
	// Protected are the ranges of the pods that Berth routes to.
	Protected []netip.Prefix
	// LocalPods are on this node, and RemotePods on the others.
	LocalPods, RemotePods []netip.Prefix
	Nodes, Allowed        []netip.Prefix
	BridgeLink            string
	Tunnel                Tunnel
	// EncryptedLink is WireGuard's, which takes packets only from the nodes.
	EncryptedLink string
	// Encrypts means that the other nodes and their pods come by that link alone. On any other, their addresses may be forged.
	Encrypts bool
	// DNS has the addresses of the node's name servers.
	DNS       []netip.Addr
	DrainPort uint16
	// AgentPort, if it is not 0, is for the Servers of the control plane.
	AgentPort uint16
	Servers   []netip.Prefix
}

// Tunnel is the VXLAN between the nodes.
type Tunnel struct {
	Link string
	Port uint16
	ID   uint32
}

// chains puts the rules where they see a connection's first packet.
func chains(entry, senders []firewall.Rule) []firewall.Chain {
	return []firewall.Chain{{Name: sendersChain, Rules: senders}, {Name: entryChain, Hook: firewall.FilterPrerouting, Rules: entry}}
}

func checkSender(matches ...firewall.Match) firewall.Rule {
	return firewall.When(matches...).Then(firewall.Goto(sendersChain))
}

func from(set string) firewall.Match { return firewall.In(firewall.Source, set) }

// Contents is pure.
func (b Bridge) Contents() firewall.Contents {
	entry := []firewall.Rule{
		firewall.AcceptWhen(firewall.ConnectionIs(firewall.UnderWay)),
		firewall.AcceptWhen(firewall.ArrivesOn("lo")),
		firewall.AcceptWhen(firewall.ArrivesOn(b.Link)),
		// A sender that forges a pod's address would be masqueraded like one.
		firewall.DropWhen(firewall.From(b.Pods), firewall.ReplyLeavesBy(b.Link)),
		firewall.AcceptWhen(firewall.ConnectionIs(firewall.Translated)),
		// If the range overlaps the machine's own network by mistake, the machine stays reachable.
		checkSender(firewall.To(b.Pods), firewall.NotToTheLinksAddress()),
	}
	senders := []firewall.Rule{
		firewall.AcceptWhen(from(allowedSet)),
		firewall.AcceptWhen(from(localPodSet), firewall.ReplyLeavesTheSameWay()),
		firewall.DropWhen(),
	}
	return firewall.Contents{
		Table:  BridgeTable(),
		Sets:   map[string][]netip.Prefix{allowedSet: b.Allowed, localPodSet: b.RoutedPods},
		Chains: chains(entry, senders),
	}
}

// Contents is pure.
func (c Cluster) Contents() firewall.Contents {
	udp := firewall.ProtocolIs(unix.IPPROTO_UDP)
	// Another program may use the port for a VXLAN with another ID.
	tunnelled := firewall.When(udp, firewall.PortIs(c.Tunnel.Port), firewall.ToLocal(), firewall.VXLANIs(c.Tunnel.ID))
	// The label takes a connection past a policy of INPUT, such as ufw's.
	admit := firewall.SetLabel(firewall.LabelNode)
	toAgent := firewall.When(firewall.ProtocolIs(unix.IPPROTO_TCP), firewall.PortIs(c.AgentPort), firewall.ToLocal())
	entry := []firewall.Rule{
		firewall.AcceptWhen(firewall.ArrivesOn("lo")),
		tunnelled.And(from(nodeSet)).Then(admit, firewall.Accept()),
		tunnelled.Then(firewall.Drop()),
		firewall.AcceptWhen(firewall.ConnectionIs(firewall.UnderWay)),
		firewall.When(udp, firewall.PortIs(c.DrainPort), firewall.ToLocal(), from(nodeSet)).Then(admit),
		firewall.When(firewall.ProtocolIs(unix.IPPROTO_ICMP), firewall.ToLocal(), from(remotePodSet)).Then(admit),
		toAgent.And(from(nodeSet)).Then(admit),
		toAgent.And(firewall.ArrivesOn(c.EncryptedLink)).Then(admit),
		toAgent.And(from(serverSet)).Then(admit),
		firewall.AcceptWhen(from(localPodSet), firewall.ReplyLeavesTheSameWay()),
		// A sender that forges a pod's address would be masqueraded like one.
		firewall.DropWhen(from(localPodSet), from(protectedSet)),
		checkSender(firewall.HasLabel(firewall.LabelUnpublished)),
		firewall.AcceptWhen(firewall.ConnectionIs(firewall.Translated)),
		// If the range overlaps the machine's own network by mistake, the machine stays reachable.
		checkSender(firewall.In(firewall.Destination, protectedSet), firewall.NotToTheLinksAddress()),
		checkSender(udp, firewall.PortIs(c.DrainPort), firewall.ToLocal()),
	}
	for _, server := range c.DNS {
		entry = append(entry, checkSender(firewall.To(firewall.Only(server))))
	}
	senders := []firewall.Rule{
		firewall.AcceptWhen(firewall.ArrivesOn(c.Tunnel.Link)),
		firewall.AcceptWhen(firewall.ArrivesOn(c.EncryptedLink)),
		firewall.AcceptWhen(firewall.ArrivesOn(c.BridgeLink)),
		firewall.AcceptWhen(from(allowedSet)),
	}
	if !c.Encrypts {
		senders = append(senders,
			firewall.AcceptWhen(from(nodeSet)),
			// Pods behind the tunnel come by no other way. Those on a shared link may, as ARP picks any of a machine's links.
			firewall.DropWhen(firewall.ReplyLeavesBy(c.Tunnel.Link)),
			firewall.AcceptWhen(from(remotePodSet)))
	}
	senders = append(senders, firewall.DropWhen())
	return firewall.Contents{
		Table: ClusterTable(),
		Sets: map[string][]netip.Prefix{
			allowedSet:   c.Allowed,
			localPodSet:  c.LocalPods,
			protectedSet: c.Protected,
			nodeSet:      c.Nodes,
			remotePodSet: c.RemotePods,
			serverSet:    c.Servers,
		},
		Chains: chains(entry, senders),
	}
}
