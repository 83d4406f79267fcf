package network

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"github.com/coreos/go-iptables/iptables"
	"github.com/vishvananda/netlink"

	"berth/internal/node"
)

// BridgeName is the link of the built-in network.
const BridgeName = "berth0"

const (
	defaultMTU = 1500
	// lockWaitSeconds bounds the wait for another program's iptables lock.
	lockWaitSeconds = 10
)

// bridge is the per-node part of the built-in network. The CNI plugin makes the link itself.
type bridge struct {
	podCIDR netip.Prefix

	mu       sync.Mutex
	firewall *iptables.IPTables
	rulesSet bool
}

type rule struct {
	table, chain, match string
}

func (r rule) args() []string {
	return append([]string{"-m", "comment", "--comment", "berth"}, strings.Fields(r.match)...)
}

// rules go into iptables' own chains, as nothing in another table can overrule Docker's FORWARD DROP policy.
func (b *bridge) rules() []rule {
	return []rule{
		{"filter", "FORWARD", "-i " + BridgeName + " -j ACCEPT"},
		{"filter", "FORWARD", "-o " + BridgeName + " -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT"},
		// Host ports on loopback need route_localnet, which alone would let pods reach the node's loopback services.
		{"filter", "INPUT", "-i " + BridgeName + " -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP"},
		{"nat", "POSTROUTING", fmt.Sprintf("-s %s ! -o %s -j MASQUERADE", b.podCIDR, BridgeName)},
		// A pod that calls another's host port must get the answer through the node, not straight over the bridge.
		{"nat", "POSTROUTING", fmt.Sprintf("-s %s -o %s -m conntrack --ctstate DNAT -j MASQUERADE", b.podCIDR, BridgeName)},
	}
}

// prepare sets the rules unless that has been done.
func (b *bridge) prepare() error {
	b.mu.Lock()
	done := b.rulesSet
	b.mu.Unlock()
	if done {
		return nil
	}
	return b.ensureRules()
}

func (b *bridge) ensureRules() error {
	err := b.eachRule(func(r rule) error { return b.firewall.InsertUnique(r.table, r.chain, 1, r.args()...) })
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rulesSet = err == nil
	return err
}

func (b *bridge) eachRule(apply func(rule) error) error {
	return b.withFirewall(func(*iptables.IPTables) error {
		for _, r := range b.rules() {
			if err := apply(r); err != nil {
				return err
			}
		}
		return nil
	})
}

// withFirewall makes one change at a time, so that no rule is added twice.
func (b *bridge) withFirewall(change func(*iptables.IPTables) error) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.firewall == nil {
		if b.firewall, err = iptables.New(iptables.Timeout(lockWaitSeconds)); err != nil {
			return fmt.Errorf("the built-in pod network needs the package iptables: %w", err)
		}
	}
	if err := change(b.firewall); err != nil {
		return fmt.Errorf("changing the firewall: %w", err)
	}
	return nil
}

func (b *bridge) remove() error {
	if err := b.eachRule(func(r rule) error { return b.firewall.DeleteIfExists(r.table, r.chain, r.args()...) }); err != nil {
		return err
	}
	return removeLink(BridgeName)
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
