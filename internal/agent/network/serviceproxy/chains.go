package serviceproxy

import (
	"slices"

	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
)

const (
	// probeChain is never empty while the table is whole.
	probeChain        = "services"
	refuseChain       = "refuse"
	untranslatedChain = "untranslated"
	// ahead puts the chains before iptables' own, where Docker and the portmap plugin have their rules.
	ahead = 10
)

// fixedChains come after the chains that they lead to.
func fixedChains(node Node) []firewall.Chain {
	priority := int32(ahead)
	if node.Scope == Local {
		priority++
	}
	chain := func(name string, hook firewall.Hook, rules ...firewall.Rule) firewall.Chain {
		return firewall.Chain{Name: name, Hook: hook, Ahead: priority, Rules: rules}
	}
	toNode := firewall.When(firewall.NotTo(firewall.IPv4.Loopback()), firewall.ToLocal())
	if node.Loopback {
		toNode = firewall.When(firewall.ToLocal())
	}
	isNew := firewall.When(firewall.ConnectionIs(firewall.New))
	translate := firewall.Always(firewall.Jump(probeChain))
	check := isNew.Then(firewall.Jump(untranslatedChain))
	refuse := firewall.Goto(refuseChain)
	return []firewall.Chain{
		chain(probeChain, firewall.NoHook,
			firewall.Always(firewall.VerdictFrom(byAddress, addressVerdicts)),
			toNode.Then(firewall.VerdictFrom(byPort, portVerdicts))),
		// The kernel limits how many ICMP errors it sends, so TCP gets a reset.
		chain(refuseChain, firewall.NoHook,
			firewall.When(firewall.ProtocolIs(unix.IPPROTO_TCP)).Then(firewall.ResetTCP()),
			firewall.Always(firewall.RejectPort())),
		chain(untranslatedChain, firewall.NoHook,
			firewall.When(firewall.HasLabel(firewall.LabelService)).Then(firewall.Return()),
			firewall.When(firewall.In(firewall.Destination, clusterIPSet)).Then(refuse),
			firewall.When(firewall.In(byAddress, addressSet)).Then(refuse),
			toNode.And(firewall.In(byPort, portSet)).Then(refuse)),
		chain("nat-prerouting", firewall.NATPrerouting, translate),
		chain("nat-output", firewall.NATOutput, translate),
		chain("nat-postrouting", firewall.NATPostrouting,
			firewall.When(firewall.HasLabel(firewall.LabelMasquerade)).Then(firewall.MasqueradeRandomly()),
			// A pod that reaches itself would not take a packet from its own address.
			firewall.When(firewall.HasLabel(firewall.LabelService), firewall.In(byBothEnds, hairpinSet)).Then(firewall.MasqueradeRandomly())),
		chain("filter-input", firewall.FilterInput, isNew.And(firewall.HasListener()).Then(firewall.Accept()), check),
		chain("filter-forward", firewall.FilterForward, check),
		// Whether a program of the machine listens shows only as the packet comes in again.
		chain("filter-output", firewall.FilterOutput, isNew.And(firewall.ToLocal()).Then(firewall.Accept()), check),
	}
}

func localChain(f frontend) string { return f.String() + "-local" }

// chainNames has the chain that leads to the other first.
func chainNames(f frontend, r route) []string {
	if r.keepSource {
		return []string{f.String(), localChain(f)}
	}
	return []string{f.String()}
}

// chainsOf is pure. A change of endpoints replaces only the rules of these chains, which a packet sees either before or after.
func chainsOf(f frontend, r route, node Node) []firewall.Chain {
	var chains []firewall.Chain
	rules := admit(r)
	var notFromAPod firewall.Rule
	if node.Pods.IsValid() {
		notFromAPod = firewall.When(firewall.NotFrom(node.Pods))
	}
	if r.keepSource {
		chains = append(chains, firewall.Chain{Name: localChain(f), Rules: choose(f, r, r.forOutsiders, node.Scope)})
		rules = append(rules, notFromAPod.And(firewall.NotFromLocal()).Then(firewall.Goto(localChain(f))))
	}
	switch {
	case r.exposure == own:
	case r.exposure == clusterIP, r.keepSource:
		rules = append(rules, notFromAPod.Then(firewall.SetLabel(firewall.LabelMasquerade)))
	default:
		rules = append(rules, firewall.Always(firewall.SetLabel(firewall.LabelMasquerade)))
	}
	chains = append(chains, firewall.Chain{Name: f.String(), Rules: append(rules, choose(f, r, r.choice, node.Scope)...)})
	for _, chain := range chains {
		if len(chain.Rules) > 0 && r.exposure != own {
			chain.Rules[0].Comment = r.service.String()
		}
	}
	return chains
}

// admit lists the rules that decide whether a connection is the Service's at all.
func admit(r route) []firewall.Rule {
	var labelling, restricting, yielding []firewall.Rule
	if r.exposure == own || r.exposure == clusterIP {
		labelling = []firewall.Rule{firewall.Always(firewall.SetLabel(firewall.LabelUnpublished))}
	}
	if r.restricted {
		var outsider []firewall.Match
		for _, allowed := range r.sources {
			outsider = append(outsider, firewall.NotFrom(allowed))
		}
		restricting = []firewall.Rule{firewall.When(outsider...).Then(firewall.Drop())}
	}
	if r.exposure.onTheMachine() {
		yielding = []firewall.Rule{firewall.When(firewall.ForAnyListener()...).Then(firewall.Accept())}
		for _, address := range r.held {
			yielding = append(yielding, firewall.When(firewall.ForListenerOn(address)...).Then(firewall.Accept()))
		}
	}
	// A Service's source ranges are for its own pods, and lock nobody out of another program.
	if r.ownListener {
		return slices.Concat(labelling, restricting, yielding)
	}
	return slices.Concat(labelling, yielding, restricting)
}

// choose gives each endpoint the same chance, after the one that a client sticks to.
func choose(f frontend, r route, among choice, scope Scope) []firewall.Rule {
	// A client that gets no answer tries again, and a load balancer may by then send it to another node.
	if among.elsewhere {
		return []firewall.Rule{firewall.DropWhen()}
	}
	endpoints := among.endpoints
	var rules []firewall.Rule
	send := func(when firewall.Match, to endpoint, remember bool) {
		rule := firewall.When(firewall.ProtocolIs(f.protocol), when)
		if remember {
			rule = rule.Then(firewall.RememberSource(affinitySet(r, to.Addr()), r.affinity))
		}
		rules = append(rules, scope.labelling(rule).Then(firewall.DNAT(to.AddrPort)))
	}
	sticky := r.affinity > 0
	if sticky {
		for _, e := range endpoints {
			send(firewall.In(firewall.Source, affinitySet(r, e.Addr())), e, true)
		}
	}
	for i, e := range endpoints {
		send(firewall.OneIn(len(endpoints)-i), e, sticky)
	}
	// A full set fails its rule, and must not refuse the client.
	if sticky && len(endpoints) > 0 {
		send(firewall.Match{}, endpoints[0], false)
	}
	return rules
}
