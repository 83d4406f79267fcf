package podnet

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/coreos/go-iptables/iptables"
	"github.com/vishvananda/netlink"

	"berth/internal/agent/host/node"
)

// BridgeName is the link of the built-in network.
const BridgeName = "berth0"

const defaultMTU = 1500

// bridge is the per-node part of the built-in network. The CNI plugin makes the link itself.
type bridge struct {
	podCIDR netip.Prefix
}

type rule struct {
	table, chain, match string
}

func (r rule) args() []string {
	return append([]string{"-m", "comment", "--comment", "berth"}, strings.Fields(r.match)...)
}

// rules go to the top of iptables' own chains. None of them accepts anything.
func (b *bridge) rules() []rule {
	return []rule{
		// Host ports on loopback need route_localnet, which alone would let pods reach the node's loopback services.
		{"filter", "INPUT", "-i " + BridgeName + " -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP"},
		{"nat", "POSTROUTING", fmt.Sprintf("-s %s ! -o %s -j MASQUERADE", b.podCIDR, BridgeName)},
		// A pod that calls another's host port must get the answer through the node, not straight over the bridge.
		{"nat", "POSTROUTING", fmt.Sprintf("-s %s -o %s -m conntrack --ctstate DNAT -j MASQUERADE", b.podCIDR, BridgeName)},
	}
}

func (b *bridge) ensureRules(tables *iptables.IPTables) error {
	for _, r := range b.rules() {
		if err := tables.InsertUnique(r.table, r.chain, 1, r.args()...); err != nil {
			return err
		}
	}
	return nil
}

func (b *bridge) removeRules(tables *iptables.IPTables) error {
	for _, r := range b.rules() {
		if err := tables.DeleteIfExists(r.table, r.chain, r.args()...); err != nil {
			return err
		}
	}
	return nil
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
