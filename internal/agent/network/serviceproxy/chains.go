package serviceproxy

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
)

// The table's fixed sets. A verdict map cannot be asked whether it has a key, so each has a set of its keys beside it.
const (
	addressVerdicts = "address-chains"
	addressSet      = "addresses"
	portVerdicts    = "port-chains"
	portSet         = "ports"
	clusterIPSet    = "cluster-ips"
	hairpinSet      = "hairpins"
	// affinityPrefix starts the name of the set of clients that stick to one endpoint of one Service.
	affinityPrefix = "clients-"
	// probeChain is never empty while the table is whole.
	probeChain = "services"
)

type rule = firewall.Rule

// key is a frontend as nft.ProtocolAndPort loads it, after its address if it has one. Each field fills a register.
func (f frontend) key() []byte {
	return append(f.address.AsSlice(), f.protocol, 0, 0, 0, byte(f.port>>8), byte(f.port), 0, 0)
}

// chain is a chain with its rules.
type chain struct {
	nftables.Chain
	rules []rule
}

func plainChain(name string, rules ...rule) chain { return chain{nftables.Chain{Name: name}, rules} }

func fixedSets() map[string]*nftables.Set {
	address, port := nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeInetProto, nftables.TypeInetService),
		nftables.MustConcatSetType(nftables.TypeInetProto, nftables.TypeInetService)
	return map[string]*nftables.Set{
		addressVerdicts: {KeyType: address, IsMap: true, DataType: nftables.TypeVerdict}, addressSet: {KeyType: address},
		portVerdicts: {KeyType: port, IsMap: true, DataType: nftables.TypeVerdict}, portSet: {KeyType: port},
		clusterIPSet: {KeyType: nftables.TypeIPAddr}, hairpinSet: {KeyType: nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeIPAddr)},
	}
}

// fixedChains come after the chains that they lead to.
func fixedChains() []chain {
	hooked := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority, rules ...rule) chain {
		// Before iptables' own chains, where Docker and the portmap plugin have their rules.
		return chain{nftables.Chain{Name: name, Type: kind, Hooknum: hook, Priority: nftables.ChainPriorityRef(priority - 10)}, rules}
	}
	byAddress, byPort := append(rule{firewall.Destination(firewall.Word)}, firewall.ProtocolAndPort(firewall.Word+1)...), append(firewall.ToThisNode(), firewall.ProtocolAndPort(firewall.Word)...)
	translate, refuse := firewall.Verdict(expr.VerdictJump, probeChain), firewall.Verdict(expr.VerdictGoto, "refuse")
	isNew, accept := firewall.ConnectionHas(expr.CtKeySTATE, expr.CtStateBitNEW), firewall.Verdict(expr.VerdictAccept, "")
	check := slices.Concat(isNew, firewall.Verdict(expr.VerdictJump, "untranslated"))
	// Ports are chosen at random, as two connections that start together could otherwise get the same one.
	masquerade := rule{&expr.Masq{FullyRandom: true}}
	return []chain{
		plainChain(probeChain, slices.Concat(byAddress, firewall.VerdictFrom(addressVerdicts)), slices.Concat(byPort, firewall.VerdictFrom(portVerdicts))),
		// The kernel limits how many ICMP errors it sends, so TCP gets a reset.
		plainChain("refuse", append(firewall.ProtocolIs(unix.IPPROTO_TCP), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST}),
			rule{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: 3}}),
		plainChain("untranslated",
			append(firewall.HasLabel(firewall.Service), firewall.Verdict(expr.VerdictReturn, "")...),
			slices.Concat(rule{firewall.Destination(firewall.Word)}, firewall.In(clusterIPSet), refuse),
			slices.Concat(byAddress, firewall.In(addressSet), refuse), slices.Concat(byPort, firewall.In(portSet), refuse)),
		hooked("nat-prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, *nftables.ChainPriorityNATDest, translate),
		hooked("nat-output", nftables.ChainTypeNAT, nftables.ChainHookOutput, *nftables.ChainPriorityNATDest, translate),
		hooked("nat-postrouting", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, *nftables.ChainPriorityNATSource,
			slices.Concat(firewall.HasLabel(firewall.Masquerade), masquerade),
			// A pod that reaches itself would not take a packet from its own address.
			slices.Concat(firewall.HasLabel(firewall.Service), rule{firewall.Source(firewall.Word), firewall.Destination(firewall.Word + 1)}, firewall.In(hairpinSet), masquerade)),
		hooked("filter-input", nftables.ChainTypeFilter, nftables.ChainHookInput, *nftables.ChainPriorityFilter,
			slices.Concat(isNew, firewall.HasListener(), accept), check),
		hooked("filter-forward", nftables.ChainTypeFilter, nftables.ChainHookForward, *nftables.ChainPriorityFilter, check),
		hooked("filter-output", nftables.ChainTypeFilter, nftables.ChainHookOutput, *nftables.ChainPriorityFilter,
			// Whether a program of the machine listens shows only as the packet comes in again.
			slices.Concat(isNew, firewall.ToLocal(), accept), check),
	}
}

// chainsOf is pure. A change of endpoints replaces only the rules of these chains, which a packet sees either before or after.
func chainsOf(f frontend, r route, node Node) (chains []chain) {
	var rules []rule
	if r.exposure == own || r.exposure == clusterIP {
		rules = append(rules, firewall.SetLabel(firewall.Unpublished))
	}
	var restriction, yielding []rule
	if r.restricted {
		var stranger rule
		for _, allowed := range r.sources {
			stranger = append(stranger, firewall.Outside(firewall.Source, allowed)...)
		}
		restriction = []rule{append(stranger, firewall.Verdict(expr.VerdictDrop, "")...)}
	}
	if r.exposure.onTheMachine() {
		for _, match := range firewall.ForAListener(r.held) {
			yielding = append(yielding, append(match, firewall.Verdict(expr.VerdictAccept, "")...))
		}
	}
	// A Service's source ranges are for its own pods, and lock nobody out of another program.
	if r.ownListener {
		rules = slices.Concat(rules, restriction, yielding)
	} else {
		rules = slices.Concat(rules, yielding, restriction)
	}
	notFromAPod := firewall.Outside(firewall.Source, node.Pods)
	if r.keepSource {
		chains = append(chains, plainChain(f.String()+"-local", choose(f, r, onlyLocal(r.endpoints))...))
		rules = append(rules, slices.Concat(notFromAPod, firewall.NotFromThisNode(), firewall.Verdict(expr.VerdictGoto, chains[0].Name)))
	}
	switch {
	case r.exposure == own:
	case r.exposure == clusterIP, r.keepSource:
		rules = append(rules, slices.Concat(notFromAPod, firewall.SetLabel(firewall.Masquerade)))
	default:
		rules = append(rules, firewall.SetLabel(firewall.Masquerade))
	}
	return append(chains, plainChain(f.String(), append(rules, choose(f, r, r.endpoints)...)...))
}

// choose gives each endpoint the same chance, after the one that a client sticks to.
func choose(f frontend, r route, endpoints []endpoint) (rules []rule) {
	send := func(when rule, to endpoint, remember bool) {
		if remember {
			when = append(when, firewall.RememberSource(affinitySet(r, to.Addr()), r.affinity)...)
		}
		rules = append(rules, slices.Concat(firewall.ProtocolIs(f.protocol), when, firewall.SetLabel(firewall.Service), firewall.DNAT(to.AddrPort)))
	}
	sticky := r.affinity > 0
	for _, e := range endpoints {
		if sticky {
			send(append(rule{firewall.Source(firewall.Word)}, firewall.In(affinitySet(r, e.Addr()))...), e, true)
		}
	}
	for i, e := range endpoints {
		send(firewall.OneIn(len(endpoints)-i), e, sticky)
	}
	// A full set fails its rule, and must not refuse the client.
	if sticky && len(endpoints) > 0 {
		send(nil, endpoints[0], false)
	}
	return rules
}

func affinitySet(r route, endpoint netip.Addr) string {
	return fmt.Sprintf("%s%.8x-%s", affinityPrefix, sha256.Sum256([]byte(r.service.String())), endpoint)
}

// part is a set's element, or with no key an affinity set. Several frontends can need the same one.
type part struct {
	set, key, chain string
}

func partsOf(f frontend, r route) []part {
	key := string(f.key())
	parts := []part{{portVerdicts, key, f.String()}, {set: portSet, key: key}}
	if f.address.IsValid() {
		parts[0].set, parts[1].set = addressVerdicts, addressSet
	}
	if r.exposure == clusterIP {
		parts = append(parts, part{set: clusterIPSet, key: string(f.address.AsSlice())})
	}
	for _, e := range r.endpoints {
		if e.local {
			parts = append(parts, part{set: hairpinSet, key: string(slices.Repeat(e.Addr().AsSlice(), 2))})
		}
		if r.affinity > 0 {
			parts = append(parts, part{set: affinitySet(r, e.Addr())})
		}
	}
	return parts
}
