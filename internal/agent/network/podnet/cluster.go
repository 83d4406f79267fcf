package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/coreos/go-iptables/iptables"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is the node's place in a cluster whose network Berth runs.
type Cluster struct {
	// Own is the node's range, if it has one yet, and Pods that of all nodes.
	Own, Pods netip.Prefix
	MTU       int
	// DNS is the node's name server.
	DNS       netip.AddrPort
	DrainPort uint16
}

// SetCluster has later pods join the cluster's network, unless there is a CNI configuration. Check sets the rules for it.
func (n *Network) SetCluster(cluster Cluster) { n.cluster.Store(&cluster) }

// KeepAddresses has a pod that gets a new sandbox ask for the address by which the cluster lists it.
func (n *Network) KeepAddresses(listed func(types.UID) netip.Addr) { n.listed.Store(&listed) }

func (n *Network) listedAddress(uid types.UID) netip.Addr {
	if listed := n.listed.Load(); listed != nil {
		return (*listed)(uid)
	}
	return netip.Addr{}
}

// ownChain is a chain of Berth's, to which one of iptables' own jumps.
type ownChain struct {
	table, parent string
	rules         []string
}

func (c ownChain) name() string { return "BERTH-" + c.parent }

// chains are those outside FORWARD.
func (c Cluster) chains(builtIn bool) []ownChain {
	input, masquerade := ownChain{table: "filter", parent: "INPUT"}, ownChain{table: "nat", parent: "POSTROUTING"}
	if c.DNS.IsValid() {
		input.rules = append(input.rules, fmt.Sprintf("-d %s -m conntrack --ctstate DNAT -j ACCEPT", c.DNS.Addr()))
	}
	if builtIn && c.Own.IsValid() {
		// As on the bridge, host ports on loopback would otherwise let pods reach the node's loopback services.
		input.rules = append(input.rules, "-i veth+ -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP")
		masquerade.rules = []string{fmt.Sprintf("-s %s ! -d %s -j MASQUERADE --random-fully", c.Own, c.Pods)}
	}
	return []ownChain{input, masquerade}
}

func (c ownChain) ensure(firewall *iptables.IPTables) error {
	fill := func() error {
		var errs []error
		for _, rule := range c.rules {
			errs = append(errs, firewall.AppendUnique(c.table, c.name(), strings.Fields(rule)...))
		}
		return errors.Join(errs...)
	}
	exists, err := firewall.ChainExists(c.table, c.name())
	if err == nil && !exists {
		err = firewall.NewChain(c.table, c.name())
	}
	if err = errors.Join(err, fill()); err != nil {
		return err
	}
	// The list starts with the chain itself. Any rule too many is for an earlier range.
	if listed, err := firewall.List(c.table, c.name()); err != nil {
		return err
	} else if len(listed) > 1+len(c.rules) {
		if err := errors.Join(firewall.ClearChain(c.table, c.name()), fill()); err != nil {
			return err
		}
	}
	return firewall.InsertUnique(c.table, c.parent, 1, "-j", c.name())
}

func (c ownChain) remove(firewall *iptables.IPTables) error {
	if exists, err := firewall.ChainExists(c.table, c.name()); err != nil || !exists {
		return err
	}
	return errors.Join(firewall.DeleteIfExists(c.table, c.parent, "-j", c.name()), firewall.ClearAndDeleteChain(c.table, c.name()))
}
