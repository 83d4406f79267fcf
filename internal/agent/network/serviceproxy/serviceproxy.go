package serviceproxy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
)

// Proxy is the table as this process has written it. After an error it must be replaced, by Rewrite.
type Proxy struct {
	node     Node
	isNode   func(netip.Addr) bool
	requests requests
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
		return nil, fmt.Errorf("cannot write the nftables table %s: %w; Services need a kernel with nf_tables, nft_nat, nft_fib, nft_numgen, nft_socket and connection labels", node.Scope.table().Name, err)
	}
	return p, p.forgetFlows()
}

func rewrite(node Node, isNode func(netip.Addr) bool, all []clustercache.Entry, afresh bool) (*Proxy, error) {
	p := &Proxy{node: node, isNode: isNode, requests: newRequests(), routes: map[frontend]route{}, parts: map[part]int{}}
	change := node.Scope.table().Begin()
	change.AddTable()
	var oldChains, oldSets []string
	if afresh {
		change.DeleteTable()
		change.AddTable()
	} else {
		oldChains, oldSets = node.Scope.table().Names()
		change.FlushTable()
	}
	for _, set := range fixedSets() {
		change.AddSet(set)
		change.FlushSet(set)
	}
	wanted := sets.New[string]()
	for _, chain := range fixedChains(node) {
		change.AddChain(chain)
		wanted.Insert(chain.Name)
	}
	p.apply(change, append(p.requests.set(clustercache.Key{}, ownRoutes(node)), p.request(all)...))
	for f, r := range p.routes {
		wanted.Insert(chainNames(f, r)...)
	}
	for _, name := range oldChains {
		if !wanted.Has(name) {
			change.DeleteChain(name)
		}
	}
	for _, name := range oldSets {
		if old := (part{set: name}); old.isAffinitySet() && p.parts[old] == 0 {
			old.remove(change)
		}
	}
	return p, change.Commit()
}

func ownRoutes(node Node) map[frontend]route {
	if !node.DNS.IsValid() {
		return nil
	}
	toDNS := route{exposure: own, choice: choice{endpoints: []endpoint{{AddrPort: node.DNS}}}}
	return map[frontend]route{{node.DNS.Addr(), unix.IPPROTO_UDP, 53}: toDNS, {node.DNS.Addr(), unix.IPPROTO_TCP, 53}: toDNS}
}

// Update changes, in one transaction, only what differs for the given Services.
func (p *Proxy) Update(changed []clustercache.Entry) error { return p.update(p.request(changed)) }

// Relisten is Update for a change in the machine's listeners.
func (p *Proxy) Relisten() error { return p.update(slices.Collect(maps.Keys(p.routes))) }

func (p *Proxy) update(candidates []frontend) error {
	change := p.node.Scope.table().Begin()
	changed := p.apply(change, candidates)
	if err := change.Commit(); err != nil {
		return err
	}
	if slices.ContainsFunc(changed, func(f frontend) bool { return f.protocol == unix.IPPROTO_UDP }) {
		return p.forgetFlows()
	}
	return nil
}

// request notes the routes that Services ask for, and returns the frontends that this concerns.
func (p *Proxy) request(entries []clustercache.Entry) (touched []frontend) {
	for _, entry := range entries {
		// A slice without a Service's name belongs to none, and that key is the node's own.
		if entry.Name != "" {
			touched = append(touched, p.requests.set(entry.Key, routesOf(entry, p.node, p.isNode))...)
		}
	}
	return touched
}
