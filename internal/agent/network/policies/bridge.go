package policies

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/podnet"
)

// Two pods on the built-in bridge would reach each other past the rules for IP. br_netfilter would change that for every bridge
// of the machine, so a table of Berth's own hands the frames of its pods to the node, which routes them.

func bridgeTable() firewall.Table { return firewall.Table{Family: firewall.Bridge, Name: tableName} }

// bridgePorts are the pods on the bridge. Its zero value needs no table.
type bridgePorts struct {
	ports []podnet.Link
	// routed means that one of them is isolated.
	routed bool
}

func (b bridgePorts) equal(other bridgePorts) bool {
	return b.routed == other.routed && slices.Equal(b.ports, other.ports)
}

const bridgeChain = "prerouting"

func (b bridgePorts) write() error {
	if len(b.ports) == 0 {
		return bridgeTable().Remove()
	}
	ports := firewall.Set{Name: "ports", Key: firewall.InLink}
	senders := firewall.Set{Name: "senders", Key: firewall.InLink | firewall.Source}
	pass := firewall.When(firewall.CarriesIPv4(), firewall.In(senders.Key, senders.Name))
	// After a reboot the pods' records outlast the bridge.
	if bridge, err := netlink.LinkByName(podnet.BridgeName); err == nil && b.routed {
		pass = pass.Then(firewall.PassUp(bridge.Attrs().HardwareAddr))
	}
	chain := firewall.Chain{Name: bridgeChain, Hook: firewall.BridgePrerouting, Rules: []firewall.Rule{
		firewall.AcceptWhen(firewall.NotIn(ports.Key, ports.Name)),
		pass.Then(firewall.Accept()),
		firewall.AcceptWhen(firewall.CarriesARP(), firewall.In(firewall.InLink|firewall.ARPSender, senders.Name)),
		firewall.DropWhen(),
	}}
	var elements []firewall.Element
	for _, pod := range b.ports {
		elements = append(elements, firewall.Element{Link: pod.Port, Source: pod.Address})
	}
	change := bridgeTable().Begin()
	change.AddTable()
	change.Clear([]firewall.Chain{chain})
	for _, set := range []firewall.Set{ports, senders} {
		change.AddSet(set)
		change.AddElement(set, elements...)
	}
	change.AddChain(chain)
	if err := change.Commit(); err != nil {
		return fmt.Errorf("cannot write the nftables table %s: %w; NetworkPolicies for bare Pods need a kernel with nf_tables for bridges", bridgeTable(), err)
	}
	return nil
}
