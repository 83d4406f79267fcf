package serviceproxy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
)

// Proxy is the table as this process has written it. After an error it must be replaced, by Rewrite.
type Proxy struct {
	node   Node
	isNode func(netip.Addr) bool
	claims claims
	// routes are in the kernel, and parts counts the routes that need each part.
	routes map[frontend]route
	parts  map[part]int
}

// Rewrite makes the table that of the given Services, in one transaction. Clients keep their affinity.
func Rewrite(node Node, isNode func(netip.Addr) bool, all []clustercache.Entry) (*Proxy, error) {
	p, err := rewrite(node, isNode, all, false)
	if err != nil {
		// What is in the table may be of another release, or somebody's edit.
		p, err = rewrite(node, isNode, all, true)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the nftables table %s: %w; Services need a kernel with nf_tables, nft_nat, nft_fib, nft_numgen, nft_socket and connection labels", tableName, err)
	}
	return p, p.forgetFlows()
}

func rewrite(node Node, isNode func(netip.Addr) bool, all []clustercache.Entry, afresh bool) (*Proxy, error) {
	p := &Proxy{node: node, isNode: isNode, claims: newClaims(), routes: map[frontend]route{}, parts: map[part]int{}}
	t, err := begin()
	if err != nil {
		return nil, err
	}
	var oldChains []*nftables.Chain
	var oldSets []*nftables.Set
	if t.AddTable(t.table); afresh {
		t.DelTable(t.table)
		t.AddTable(t.table)
	} else {
		// Both fail if there is no table yet. Any other failure makes the transaction fail.
		oldChains, _ = t.ListChainsOfTableFamily(t.table.Family)
		oldSets, _ = t.GetSets(t.table)
		t.FlushTable(t.table)
	}
	for _, set := range t.sets {
		t.note(t.AddSet(set, nil))
		t.FlushSet(set)
	}
	wanted := sets.New[string]()
	for _, c := range fixedChains() {
		t.fill(c, "", false)
		wanted.Insert(c.Name)
	}
	p.change(t, append(p.claims.set(clustercache.Key{}, ownRoutes(node)), p.claim(all)...))
	for f, r := range p.routes {
		wanted.Insert(chainNames(f, r)...)
	}
	for _, old := range oldChains {
		if old.Table.Name == tableName && !wanted.Has(old.Name) {
			t.DelChain(old)
		}
	}
	for _, old := range oldSets {
		if strings.HasPrefix(old.Name, affinityPrefix) && p.parts[part{set: old.Name}] == 0 {
			t.remove(part{set: old.Name})
		}
	}
	return p, t.commit()
}

func ownRoutes(node Node) map[frontend]route {
	if !node.DNS.IsValid() {
		return nil
	}
	toDNS := route{exposure: own, endpoints: []endpoint{{AddrPort: node.DNS}}}
	return map[frontend]route{{node.DNS.Addr(), unix.IPPROTO_UDP, 53}: toDNS, {node.DNS.Addr(), unix.IPPROTO_TCP, 53}: toDNS}
}

// Update changes, in one transaction, only what differs for the given Services.
func (p *Proxy) Update(changed []clustercache.Entry) error { return p.update(p.claim(changed)) }

// Relisten is Update for a change in the machine's listeners.
func (p *Proxy) Relisten() error { return p.update(slices.Collect(maps.Keys(p.routes))) }

func (p *Proxy) update(candidates []frontend) error {
	t, err := begin()
	if err != nil {
		return err
	}
	touched := p.change(t, candidates)
	if err := t.commit(); err != nil || !slices.ContainsFunc(touched, func(f frontend) bool { return f.protocol == unix.IPPROTO_UDP }) {
		return err
	}
	return p.forgetFlows()
}

func (p *Proxy) claim(entries []clustercache.Entry) (touched []frontend) {
	for _, entry := range entries {
		// A slice without a Service's name belongs to none, and that key is the node's own.
		if entry.Name != "" {
			touched = append(touched, p.claims.set(entry.Key, routesOf(entry, p.node, p.isNode))...)
		}
	}
	return touched
}

// chainNames has the chain that leads to the other first.
func chainNames(f frontend, r route) []string {
	if r.keepSource {
		return []string{f.String(), f.String() + "-local"}
	}
	return []string{f.String()}
}

// change keeps to the kernel's order: nothing is named before it exists, or removed while it is named.
func (p *Proxy) change(t *transaction, candidates []frontend) (changed []frontend) {
	before, counts := map[frontend]route{}, map[part]int{}
	count := func(f frontend, r route, by int) {
		for _, needed := range partsOf(f, r) {
			counts[needed] += by
		}
	}
	// Without the list, only the node's own connections miss a listener. Who looks for clashes reports the failure.
	listening := sync.OnceValues(listeners.List)
	for f := range sets.New(candidates...) {
		old, existed := p.routes[f]
		now, exists := p.claims.winner(f)
		if now.exposure.onTheMachine() {
			sockets, _ := listening()
			now.held = listeners.Addresses(f.heldBy(sockets))
		}
		if existed == exists && old.equal(now) {
			continue
		}
		if changed = append(changed, f); existed {
			before[f] = old
			delete(p.routes, f)
			count(f, old, -1)
		}
		if exists {
			p.routes[f] = now
			count(f, now, +1)
		}
	}
	var links, unused []part
	for needed, by := range counts {
		switch had := p.parts[needed]; {
		case had+by == 0:
			unused = append(unused, needed)
		case had == 0 && needed.chain != "":
			links = append(links, needed)
		case had == 0:
			t.add(needed)
		}
		p.parts[needed] += by
	}
	var obsolete []string
	for _, f := range changed {
		var had []string
		if old, existed := before[f]; existed {
			had = chainNames(f, old)
		}
		if now, exists := p.routes[f]; exists {
			for _, c := range chainsOf(f, now, p.node) {
				t.fill(c, strings.TrimPrefix(now.service.String(), "/"), slices.Contains(had, c.Name))
				had = slices.DeleteFunc(had, func(name string) bool { return name == c.Name })
			}
		}
		obsolete = append(obsolete, had...)
	}
	for _, link := range links {
		t.add(link)
	}
	for _, name := range obsolete {
		t.FlushChain(t.named(name))
	}
	for _, gone := range unused {
		t.remove(gone)
		delete(p.parts, gone)
	}
	for _, name := range obsolete {
		t.DelChain(t.named(name))
	}
	return changed
}

// Present reports whether the kernel has the table, and it has not been flushed.
func Present() bool {
	t, err := begin()
	if err != nil {
		return false
	}
	rules, err := t.GetRules(t.table, t.named(probeChain))
	return err == nil && len(rules) > 0
}

// Remove deletes the table. A kernel without it, or without nftables, is a success.
func Remove() error {
	return firewall.RemoveTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: tableName})
}
