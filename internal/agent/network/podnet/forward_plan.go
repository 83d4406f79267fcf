package podnet

import (
	"slices"
	"strings"

	"berth/internal/agent/network/firewall"
)

// planForwarding is pure. It gives the table filter these chains, with the jumps to them in their place among the listed rules of FORWARD.
// It keeps Berth's other chains, which may be another agent's.
func planForwarding(changes *firewall.Changes, forward []string, wanted []forwardChain) {
	planJumps(changes, "FORWARD", forward, hookedChains(), wanted)
}

// planJumps does that for any parent chain with these rules, and the chains to which it may jump.
func planJumps(changes *firewall.Changes, parent string, listed, hooked []string, wanted []forwardChain) {
	for _, chain := range wanted {
		changes.SetChain(chain.name, chain.rules)
	}
	var targets, jumps []string
	for _, name := range hooked {
		if slices.Contains(listed, "-j "+name) || slices.ContainsFunc(wanted, func(c forwardChain) bool { return c.name == name }) {
			targets = append(targets, name)
			jumps = append(jumps, "-j "+name)
		}
	}
	isOwn := func(rule string) bool { return slices.Contains(jumps, rule) || parent == "FORWARD" && isOwnRule(rule) }
	others := slices.DeleteFunc(slices.Clone(listed), isOwn)
	place := policyStart(others)
	if slices.Equal(listed, slices.Concat(others[:place], jumps, others[place:])) {
		return
	}
	changes.DeleteListed(parent, isOwn)
	for i, target := range targets {
		jump := firewall.Always(firewall.Jump(target))
		if place == len(others) {
			changes.Append(parent, jump)
		} else {
			changes.Insert(parent, place+i, jump)
		}
	}
}

// isOwnRule also holds for the rules of the bridge that earlier releases put straight into FORWARD.
func isOwnRule(rule string) bool {
	return isOwnJump(rule) || strings.Contains(rule, BridgeName) && strings.Contains(rule, "-m comment --comment berth ")
}

// policyStart finds a policy that is written as a rule: one that refuses everything, with nothing of effect after it.
func policyStart(rules []string) int {
	start := len(rules)
	for i, rule := range slices.Backward(rules) {
		switch {
		case rule == "-j DROP", strings.HasPrefix(rule, "-j REJECT"):
			start = i
		case !strings.HasSuffix(rule, "-j ACCEPT"):
			return start
		}
	}
	return start
}
