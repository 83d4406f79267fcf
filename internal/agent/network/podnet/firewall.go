package podnet

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/firewalld"
	"berth/internal/agent/network/isolation"
)

// firewallState is what this process knows of Berth's rules.
type firewallState struct {
	// linksChanged and tableDeleted say that the rules may be outdated.
	linksChanged, tableDeleted atomic.Bool

	// mu makes one change at a time, so that no rule is added twice.
	mu sync.Mutex
	// setFor is what iptables' rules were last set for, at that generation of nftables. It is nil after a failure.
	setFor     *needs
	generation uint32
	// isolation holds what was last written to each of those tables.
	isolation map[firewall.Table]firewall.Contents
	firewalld firewalld.Client
	// firewalldPolicies are those that this process has filled, and firewalldErr is its last failure.
	firewalldPolicies map[firewalld.PolicyName][]firewalld.Rule
	firewalldErr      error
}

// needs is all that iptables' rules depend on, but for the machine's links.
type needs struct {
	cluster Cluster
	local   Local
	// serves means that the node has Services: a cluster's, its own, or both.
	inCluster, serves, builtIn, bridged bool
	// switchedOn means that the machine forwards only because of Berth.
	switchedOn bool
}

func (n *Network) needsOf(config config) needs {
	// Pods from before the node had a range, or a CNI configuration, are still on the bridge.
	now := needs{builtIn: n.BuiltIn(), bridged: config.bridged || n.bridge.exists(), switchedOn: n.switchedOn()}
	if cluster := n.cluster.Load(); cluster != nil {
		now.cluster, now.inCluster = *cluster, true
	}
	now.local = n.localNetwork()
	now.serves = now.inCluster || now.local.Pods.IsValid()
	return now
}

// Check says why a new pod could not be attached, and restores the firewall rules.
func (n *Network) Check() error {
	n.noteAbsent()
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	// The lock can take seconds, with firewalld. A configuration from before it would bring outdated rules back.
	config, configErr := n.loadConfig(false)
	// Asking iptables takes several processes, which would be most of what an idle agent does.
	generation := firewallGeneration()
	linksChanged := n.firewall.linksChanged.Swap(false)
	if generation == 0 || generation != n.firewall.generation || linksChanged {
		n.firewall.setFor, n.firewall.generation = nil, generation
	}
	now := n.needsOf(config)
	err := n.ensureIsolation(now)
	if err == nil {
		n.syncFirewalld(now)
		// A node without pods of its own still passes connections on.
		err = n.ensureRules(now, now.serves)
	}
	return errors.Join(configErr, err, n.ports.Restore())
}

// prepare sets the rules for a new pod, unless that has been done.
func (n *Network) prepare(config config) error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	now := n.needsOf(config)
	if !n.firewall.isSetFor(now) {
		if err := n.ensureIsolation(now); err != nil {
			return err
		}
		n.syncFirewalld(now)
	}
	return n.ensureRules(now, true)
}

// routedRanges are those from which Berth gives pods addresses on links of their own.
func (n needs) routedRanges() []netip.Prefix {
	return slices.DeleteFunc([]netip.Prefix{n.cluster.Own, n.local.Pods}, func(pods netip.Prefix) bool { return !n.builtIn || !pods.IsValid() })
}

// nameServers are the addresses at which the helper answers.
func (n needs) nameServers() []netip.Addr {
	return slices.DeleteFunc([]netip.Addr{n.cluster.DNS.Addr(), n.local.DNS}, func(address netip.Addr) bool { return !address.IsValid() })
}

func (f *firewallState) isSetFor(now needs) bool { return f.setFor != nil && *f.setFor == now }

// ensureRules switches forwarding on last, so that the machine is no router for a moment.
func (n *Network) ensureRules(now needs, forward bool) error {
	switchOn := forward && forwardingIsOff()
	if switchOn {
		if err := n.switchedOnFile().Save(true); err != nil {
			return err
		}
		now.switchedOn = true
	}
	if !n.firewall.isSetFor(now) {
		n.firewall.setFor = nil
		if err := n.setForwardingRules(now); err != nil {
			return err
		}
		n.firewall.setFor = &now
	}
	if switchOn {
		return setForwarding("1")
	}
	return nil
}

// removeRules leaves the isolation tables to the last.
func (n *Network) removeRules() error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), firewalldTimeout)
	defer cancel()
	return errors.Join(firewalld.Remove(ctx), n.clearIPTables(), ownTable().Remove(), isolation.BridgeTable().Remove(), isolation.ClusterTable().Remove())
}

// firewallGeneration is 0 where a change would not show in it, as with the legacy iptables.
func firewallGeneration() uint32 {
	if legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names"); len(legacyTables) > 0 {
		return 0
	}
	generation, _ := firewall.Generation()
	return generation
}
