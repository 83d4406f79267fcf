package podnet

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-iptables/iptables"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/isolation"
)

// lockWaitSeconds bounds the wait for another program's iptables lock.
const lockWaitSeconds = 10

// firewallState is what this process knows of Berth's rules.
type firewallState struct {
	// linksChanged and tableDeleted are news that the rules may be outdated.
	linksChanged, tableDeleted atomic.Bool

	// mu makes one change at a time, so that no rule is added twice.
	mu       sync.Mutex
	iptables *iptables.IPTables
	// ruled is what iptables' rules were last set for, at that generation of nftables. It is nil after a failure.
	ruled      *needs
	generation uint32
	guards     map[string]isolation.Table
}

// needs is all that iptables' rules depend on, but for the machine's links.
type needs struct {
	cluster                     Cluster
	inCluster, builtIn, bridged bool
	// switchedOn means that the machine forwards only because of Berth.
	switchedOn bool
}

func (n *Network) needsOf(config config) needs {
	// Pods from before the node had a range, or a CNI configuration, are still on the bridge.
	now := needs{builtIn: n.BuiltIn(), bridged: config.bridged || n.bridge.exists(), switchedOn: n.switchedOn()}
	if cluster := n.cluster.Load(); cluster != nil {
		now.cluster, now.inCluster = *cluster, true
	}
	return now
}

// Check says why a new pod could not be attached, and restores the firewall rules.
func (n *Network) Check() error {
	config, configErr := n.loadConfig(false)
	n.noteAbsent()
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	// Asking iptables takes several processes, which would be most of what an idle agent does.
	generation, linksChanged := firewallGeneration(), n.firewall.linksChanged.Swap(false)
	if generation == 0 || generation != n.firewall.generation || linksChanged {
		n.firewall.ruled, n.firewall.generation = nil, generation
	}
	now := n.needsOf(config)
	err := n.ensureGuards(now)
	if err == nil {
		// A node without pods of its own still passes connections on.
		err = n.ensureRules(now, now.inCluster)
	}
	return errors.Join(configErr, err, n.ports.Restore())
}

// prepare sets the rules for a new pod, unless that has been done.
func (n *Network) prepare(config config) error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	now := n.needsOf(config)
	if !n.firewall.ruledFor(now) {
		if err := n.ensureGuards(now); err != nil {
			return err
		}
	}
	return n.ensureRules(now, true)
}

func (f *firewallState) ruledFor(now needs) bool { return f.ruled != nil && *f.ruled == now }

// ensureRules switches forwarding on last, so that the machine is no router for a moment.
func (n *Network) ensureRules(now needs, forward bool) error {
	switchOn := forward && forwardingIsOff()
	if switchOn {
		if err := n.switchedOnFile().Save(true); err != nil {
			return err
		}
		now.switchedOn = true
	}
	if !n.firewall.ruledFor(now) {
		n.firewall.ruled = nil
		if err := n.setRules(now); err != nil {
			return err
		}
		n.firewall.ruled = &now
	}
	if switchOn {
		return setForwarding("1")
	}
	return nil
}

func (n *Network) setRules(now needs) error {
	if !now.bridged && !now.inCluster && !now.switchedOn {
		return nil
	}
	return n.firewall.change(func(tables *iptables.IPTables) error {
		errs := []error{n.setForwardRules(now)}
		if now.bridged {
			errs = append(errs, n.bridge.ensureRules(tables))
		}
		if now.inCluster {
			for _, chain := range now.cluster.chains(now.builtIn) {
				errs = append(errs, chain.ensure(tables))
			}
		}
		return errors.Join(errs...)
	})
}

func (n *Network) setForwardRules(now needs) error {
	filter, err := readFilter()
	if err != nil {
		return err
	}
	links, err := listMachineLinks()
	if err != nil {
		return err
	}
	chains := []forwardChain{outbound(links, filter["FORWARD"])}
	if now.bridged {
		chains = append(chains, bridgeForwarding(n.options.AccessFrom))
	}
	if now.inCluster {
		chains = append(chains, now.cluster.forwarding(now.builtIn, n.options.AccessFrom))
	}
	switch {
	case now.switchedOn && now.builtIn:
		chains = append(chains, routing(links))
	case now.switchedOn:
		// What the machine must route for the user's network is the plugin's business.
		chains = append(chains, forwardChain{name: routingChain})
	}
	return applyFilter(filter.plan(chains))
}

// change must be called with the mutex held.
func (f *firewallState) change(change func(*iptables.IPTables) error) error {
	if f.iptables == nil {
		tables, err := iptables.New(iptables.Timeout(lockWaitSeconds))
		if err != nil {
			return fmt.Errorf("the built-in pod network needs the package iptables: %w", err)
		}
		f.iptables = tables
	}
	if err := change(f.iptables); err != nil {
		return fmt.Errorf("changing the firewall: %w", err)
	}
	return nil
}

func (n *Network) withIPTables(change func(*iptables.IPTables) error) error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	return n.firewall.change(change)
}

// removeRules switches forwarding off first, and leaves the guards to the last.
func (n *Network) removeRules() error {
	err := n.withIPTables(func(tables *iptables.IPTables) error {
		filter, err := readFilter()
		if err != nil {
			return err
		}
		errs := []error{n.switchForwardingBack(filter), applyFilter(filter.planRemoval()), n.bridge.removeRules(tables)}
		for _, chain := range (Cluster{}).chains(false) {
			errs = append(errs, chain.remove(tables))
		}
		return errors.Join(errs...)
	})
	return errors.Join(err, isolation.Remove(isolation.BridgeTable), isolation.Remove(isolation.ClusterTable))
}

// firewallGeneration is 0 where a change would not show in it, as with the legacy iptables.
func firewallGeneration() uint32 {
	if legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names"); len(legacyTables) > 0 {
		return 0
	}
	generation, _ := firewall.Generation()
	return generation
}
