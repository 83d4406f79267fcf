package podnet

import (
	"context"
	"errors"
	"fmt"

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

// setForwardingRules prefers iptables, where the rules also hold against a policy that is set while the agent is away.
func (n *Network) setForwardingRules(now needs) error {
	if !now.bridged && !now.serves && !now.switchedOn {
		return nil
	}
	dropsByDefault, err := n.setIPTables(now)
	switch {
	case err == nil:
		return ownTable().Remove()
	case !firewall.IPTablesUnusable(err):
		return err
	case dropsByDefault:
		return fmt.Errorf("iptables drops forwarded packets by default, and takes no rule for pods: %w; install its kernel modules, on RHEL kernel-modules-extra", err)
	}
	return n.setOwnTable(now)
}

// setIPTables brings iptables' rules in line with what the node needs.
func (n *Network) setIPTables(now needs) (dropsByDefault bool, err error) {
	var natChains []string
	if now.serves {
		natChains = []string{postroutingChain}
	}
	err = changeIPTables(natChains, func(ctx context.Context, changes iptablesChanges) error {
		links, err := listMachineLinks()
		if err != nil {
			return err
		}
		forward := changes.filter.Rules["FORWARD"]
		dropsByDefault = changes.filter.Policies["FORWARD"] == "DROP" || policyStart(forward) < len(forward)
		planForwarding(changes.of[firewall.Filter], forward, n.forwardChains(now, links, forward))
		var shared []sharedRule
		if now.bridged {
			shared = n.bridge.rules()
		}
		if now.serves {
			changes.of[firewall.Filter].SetChain(inputChain, now.inputRules())
			changes.of[firewall.NAT].SetChain(postroutingChain, now.masqueradeRules())
			planJumps(changes.of[firewall.Filter], "INPUT", changes.filter.Rules["INPUT"], []string{nodeChain}, []forwardChain{nodeInput()})
			shared = append(shared, clusterJumps()...)
		}
		for _, s := range shared {
			if err := changes.of[s.table].InsertIfAbsent(ctx, s.chain, s.rule); err != nil {
				return err
			}
		}
		return nil
	})
	return dropsByDefault, err
}

func (n *Network) forwardChains(now needs, links []machineLink, forward []string) []forwardChain {
	chains := []forwardChain{outbound(links, forward)}
	if now.bridged {
		chains = append(chains, bridgeForwarding(n.options.AccessFrom))
	}
	if now.serves {
		chains = append(chains, now.forwarding(n.options.AccessFrom))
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

// clusterJumps lead to the chains that a node of a cluster has outside FORWARD.
func clusterJumps() []sharedRule {
	return []sharedRule{
		{firewall.Filter, "INPUT", firewall.Always(firewall.Jump(inputChain))},
		{firewall.NAT, "POSTROUTING", firewall.Always(firewall.Jump(postroutingChain))},
	}
}

// clearIPTables switches forwarding back before it takes Berth's rules away. The firewall's mutex must be held.
func (n *Network) clearIPTables() error {
	var switching error
	err := changeIPTables([]string{postroutingChain}, func(ctx context.Context, changes iptablesChanges) error {
		switching = n.switchForwardingBack(changes.filter.Rules["FORWARD"])
		filter := changes.of[firewall.Filter]
		filter.DeleteListed("FORWARD", isOwnRule)
		filter.DeleteListed("INPUT", func(rule string) bool { return rule == "-j "+nodeChain })
		for _, name := range append(hookedChains(), outboundChain, inputChain, nodeChain) {
			filter.DeleteChain(name)
		}
		changes.of[firewall.NAT].DeleteChain(postroutingChain)
		for _, s := range append(n.bridge.rules(), clusterJumps()...) {
			if err := changes.of[s.table].DeleteIfPresent(ctx, s.chain, s.rule); err != nil {
				return err
			}
		}
		return nil
	})
	if firewall.IPTablesUnusable(err) {
		// It has none of Berth's rules, and if it could be listed, the switch has been seen to.
		return errors.Join(switching, n.switchForwardingBack(nil))
	}
	return errors.Join(switching, err)
}
