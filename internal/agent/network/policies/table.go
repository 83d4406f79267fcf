package policies

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/policyrules"
	"berth/internal/helper/protocol"
	"berth/internal/helper/routing"
)

const (
	tableName = "berth-policy"
	// ahead puts the proxy's source before any masquerade of the Services.
	ahead = 20
)

func table() firewall.Table { return firewall.Table{Family: firewall.IPv4, Name: tableName} }

// proxySource says that the Ingress proxy reaches the pods of other nodes from this one's proxyAddress. Its zero value says that it does not.
// With the node's own address, a policy that admits the proxy would admit every pod with hostNetwork.
type proxySource struct{ own, pods netip.Prefix }

// proxyAddress is the last of a node's range, which no pod gets.
func proxyAddress(own netip.Prefix) netip.Addr {
	if !own.IsValid() {
		return netip.Addr{}
	}
	return firewall.LastOf(own)
}

// fixedChains only drop, so what they accept is still up to the other tables. They judge a connection's first packet after
// its receiver has been translated, and before its sender is. What the node itself sends to a pod passes no chain but output.
func fixedChains(source proxySource) []firewall.Chain {
	known := firewall.AcceptWhen(firewall.ConnectionIs(firewall.UnderWay))
	toItself := firewall.AcceptWhen(firewall.In(firewall.Source|firewall.Destination, policyrules.SelfSet))
	isolated := func(path policyrules.Path) firewall.Match {
		return firewall.In(path.Subject(), policyrules.IsolatedSet(path))
	}
	tcp := firewall.ProtocolIs(unix.IPPROTO_TCP)
	fromHelper := firewall.When(tcp, firewall.SentBy(protocol.User))
	to := func(path policyrules.Path) firewall.Action { return firewall.Goto("check-" + string(path)) }
	egress := firewall.When(isolated(policyrules.Egress)).Then(to(policyrules.Egress))
	toProxy := firewall.When(isolated(policyrules.Egress), firewall.To(firewall.Only(routing.Address()))).Then(to(policyrules.ToProxy))
	toIsolated := firewall.When(isolated(policyrules.Ingress))

	var chains []firewall.Chain
	for _, path := range policyrules.Paths() {
		allowed := "allowed-" + string(path)
		rules := []firewall.Rule{toItself, firewall.Always(firewall.Jump(allowed))}
		if path == policyrules.FromProxy {
			// The proxy's client gets its error at once.
			rules = append(rules, firewall.When(tcp).Then(firewall.ResetTCP()))
		}
		chains = append(chains,
			firewall.Chain{Name: allowed, Rules: []firewall.Rule{firewall.Always(firewall.VerdictFrom(path.Subject(), policyrules.ChainMap(path)))}},
			firewall.Chain{Name: "check-" + string(path), Rules: append(rules, firewall.DropWhen())})
	}
	chains = append(chains,
		// With another sender's address, a pod would have that one's rights and not its own limits.
		firewall.Chain{Name: "prerouting", Hook: firewall.FilterPrerouting, Rules: []firewall.Rule{
			known, firewall.AcceptWhen(firewall.NotIn(firewall.InLink, policyrules.LinkSet)), firewall.AcceptWhen(firewall.ReplyLeavesTheSameWay()), firewall.DropWhen(),
		}},
		firewall.Chain{Name: "input", Hook: firewall.FilterInput, Rules: []firewall.Rule{known, toProxy, egress}},
		// A connection between two of the node's pods must pass both.
		firewall.Chain{Name: "forward-out", Hook: firewall.FilterForward, Ahead: 2, Rules: []firewall.Rule{known, egress}},
		firewall.Chain{Name: "forward-in", Hook: firewall.FilterForward, Ahead: 1, Rules: []firewall.Rule{
			known, toIsolated.And(firewall.In(firewall.Source, policyrules.ProxySet)).Then(to(policyrules.FromProxy)), toIsolated.Then(to(policyrules.Ingress)),
		}},
		firewall.Chain{Name: "output", Hook: firewall.FilterOutput, Rules: []firewall.Rule{
			known, fromHelper.And(isolated(policyrules.Ingress)).Then(to(policyrules.FromProxy)),
		}})
	if source.own.IsValid() {
		translate := fromHelper.And(firewall.To(source.pods), firewall.NotTo(source.own)).Then(firewall.SNAT(proxyAddress(source.own)))
		chains = append(chains, firewall.Chain{Name: "postrouting", Hook: firewall.NATPostrouting, Ahead: ahead, Rules: []firewall.Rule{translate}})
	}
	return chains
}

func compileRule(r policyrules.Rule) firewall.Rule {
	rule := firewall.Rule{Comment: r.Comment}
	switch {
	case r.Addresses != "":
		rule = rule.And(firewall.In(r.Peer, r.Addresses))
	case r.Peer == firewall.Source:
		rule = rule.And(firewall.From(r.Prefix))
	case r.Peer == firewall.Destination:
		rule = rule.And(firewall.To(r.Prefix))
	}
	if r.Protocol != 0 {
		rule = rule.And(firewall.ProtocolIs(r.Protocol))
	}
	if r.Ports[0] != 0 {
		rule = rule.And(firewall.PortWithin(r.Ports[0], r.Ports[1]))
	}
	if r.NamedPort != "" {
		rule = rule.And(firewall.In(firewall.Destination|firewall.Service, r.NamedPort))
	}
	if r.Jump != "" {
		return rule.Then(firewall.Jump(r.Jump))
	}
	return rule.Then(firewall.Accept())
}

// addChanges keeps to the kernel's order: nothing is named before it exists, or removed while it is named.
func addChanges(change *firewall.Transaction, changes policyrules.Changes) {
	for _, set := range changes.AddedSets {
		change.AddSet(set)
	}
	for name, ranges := range changes.AddedBlocks {
		change.SetPrefixes(name, ranges)
	}
	for name := range changes.Chains {
		change.AddChain(firewall.Chain{Name: name})
	}
	for name, rules := range changes.Chains {
		chain := firewall.Chain{Name: name}
		for _, rule := range rules {
			chain.Rules = append(chain.Rules, compileRule(rule))
		}
		change.ReplaceRules(chain)
	}
	for set, elements := range changes.RemovedElements {
		change.DeleteElement(set, elements...)
	}
	for set, elements := range changes.AddedElements {
		change.AddElement(set, elements...)
	}
	for _, name := range changes.RemovedChains {
		change.ReplaceRules(firewall.Chain{Name: name})
	}
	for _, name := range changes.RemovedChains {
		change.DeleteChain(name)
	}
	for _, set := range changes.RemovedSets {
		change.DeleteSet(set)
	}
}

// rewriteTable replaces all in one transaction. It deletes the table only if it must, as that sets off the checks of all who watch the firewall.
func rewriteTable(source proxySource, all policyrules.Changes, afresh bool) error {
	change := table().Begin()
	change.AddTable()
	fixed := fixedChains(source)
	if afresh {
		change.DeleteTable()
		change.AddTable()
	} else {
		change.Clear(fixed)
	}
	for _, set := range policyrules.FixedSets() {
		change.AddSet(set)
	}
	for _, chain := range fixed {
		change.AddChain(chain)
	}
	addChanges(change, all)
	return change.Commit()
}
