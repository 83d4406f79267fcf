package podnet

import (
	"net/netip"

	"github.com/vishvananda/netlink"

	"berth/internal/agent/host/node"
	"berth/internal/agent/network/firewall"
)

// BridgeName is the link of the built-in network.
const BridgeName = "berth0"

const defaultMTU = 1500

// bridge is the per-node part of the built-in network. The CNI plugin makes the link itself.
type bridge struct {
	podCIDR netip.Prefix
}

// sharedRule is a rule of Berth's at the top of one of iptables' own chains.
type sharedRule struct {
	table firewall.IPTable
	chain string
	rule  firewall.Rule
}

// rules accept nothing.
func (b *bridge) rules() []sharedRule {
	const comment = "berth"
	fromPods := firewall.When(firewall.From(b.podCIDR)).Commented(comment)
	return []sharedRule{
		{firewall.Filter, "INPUT", closeLoopback(BridgeName).Commented(comment)},
		{firewall.NAT, "POSTROUTING", fromPods.And(firewall.DoesNotLeaveBy(BridgeName)).Then(firewall.Masquerade())},
		// A pod that calls another's host port must get the reply through the node, not straight over the bridge.
		{firewall.NAT, "POSTROUTING", fromPods.And(firewall.LeavesBy(BridgeName), firewall.ConnectionIs(firewall.Translated)).Then(firewall.Masquerade())},
	}
}

// closeLoopback keeps the pods on a link from the node's loopback services. Host ports on loopback need route_localnet, which opens those.
func closeLoopback(link string) firewall.Rule {
	return firewall.When(firewall.ArrivesOn(link), firewall.To(firewall.IPv4.Loopback()), firewall.ConnectionIsNot(knownConnection)).Then(firewall.Drop())
}

func (b *bridge) exists() bool {
	_, err := netlink.LinkByName(BridgeName)
	return err == nil
}

// mtu follows the node's uplink, so that large packets are not lost on networks with a smaller one.
func (b *bridge) mtu() int {
	if uplink := node.Uplink(); uplink != nil {
		return min(uplink.Attrs().MTU, defaultMTU)
	}
	return defaultMTU
}
