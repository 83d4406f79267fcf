package podnet

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"berth/internal/agent/network/firewall"
)

// iptablesChanges are those to the two tables that Berth has rules in.
type iptablesChanges struct {
	filter firewall.Listing
	of     map[firewall.IPTable]*firewall.Changes
}

// changeIPTables lists the tables, and commits what plan has made of that. The firewall's mutex must be held.
// A change is not cancelled, as iptables bounds its wait for the lock.
func changeIPTables(natChains []string, plan func(context.Context, iptablesChanges) error) error {
	ctx := context.Background()
	filter, err := firewall.Filter.List(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("the built-in pod network needs the package iptables: %w", err)
	}
	var nat firewall.Listing
	if err == nil {
		nat, err = firewall.NAT.ListChains(ctx, natChains...)
	}
	if err != nil {
		return fmt.Errorf("reading the firewall: %w", err)
	}
	changes := iptablesChanges{filter, map[firewall.IPTable]*firewall.Changes{firewall.Filter: filter.Begin(), firewall.NAT: nat.Begin()}}
	err = plan(ctx, changes)
	if err == nil {
		err = errors.Join(changes.of[firewall.Filter].Commit(ctx), changes.of[firewall.NAT].Commit(ctx))
	}
	if err != nil {
		return fmt.Errorf("changing the firewall: %w", err)
	}
	return nil
}

// setIPTables brings iptables' rules in line with what the node needs.
func (n *Network) setIPTables(now needs) error {
	if !now.bridged && !now.inCluster && !now.switchedOn {
		return nil
	}
	var natChains []string
	if now.inCluster {
		natChains = []string{"POSTROUTING", postroutingChain}
	}
	return changeIPTables(natChains, func(ctx context.Context, changes iptablesChanges) error {
		links, err := listMachineLinks()
		if err != nil {
			return err
		}
		forward := changes.filter.Rules["FORWARD"]
		planForwarding(changes.of[firewall.Filter], forward, n.forwardChains(now, links, forward))
		if now.bridged {
			if err := changes.setSharedRules(ctx, n.bridge.rules(), true); err != nil {
				return err
			}
		}
		if now.inCluster {
			changes.of[firewall.Filter].SetFirstChain("INPUT", inputChain, now.cluster.inputRules(now.builtIn))
			changes.of[firewall.NAT].SetFirstChain("POSTROUTING", postroutingChain, now.cluster.masqueradeRules(now.builtIn))
		}
		return nil
	})
}

func (n *Network) forwardChains(now needs, links []machineLink, forward []string) []forwardChain {
	chains := []forwardChain{outbound(links, forward)}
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
	return chains
}

// setSharedRules adds rules to chains that are not Berth's own, or takes them away.
func (c iptablesChanges) setSharedRules(ctx context.Context, rules []sharedRule, wanted bool) error {
	for _, shared := range rules {
		present, err := shared.table.Has(ctx, shared.chain, shared.rule)
		switch {
		case err != nil:
			return err
		case wanted && !present:
			c.of[shared.table].Insert(shared.chain, 0, shared.rule)
		case !wanted && present:
			c.of[shared.table].Delete(shared.chain, shared.rule)
		}
	}
	return nil
}

// clearIPTables switches forwarding back before it takes Berth's rules away. The firewall's mutex must be held.
func (n *Network) clearIPTables() error {
	var switching error
	err := changeIPTables([]string{"POSTROUTING", postroutingChain}, func(ctx context.Context, changes iptablesChanges) error {
		switching = n.switchForwardingBack(changes.filter.Rules["FORWARD"])
		filter := changes.of[firewall.Filter]
		filter.DeleteListed("FORWARD", isOwnRule)
		for _, name := range append(hookedChains(), outboundChain) {
			filter.DeleteChain(name)
		}
		filter.DeleteFirstChain("INPUT", inputChain)
		changes.of[firewall.NAT].DeleteFirstChain("POSTROUTING", postroutingChain)
		return changes.setSharedRules(ctx, n.bridge.rules(), false)
	})
	return errors.Join(switching, err)
}
