package serviceproxy

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/firewall"
)

// difference is how the routes of some frontends have changed.
type difference struct {
	changed []frontend
	before  map[frontend]route
	// parts holds the change in the number of routes that need each part.
	parts map[part]int
}

// reroute gives each of the frontends the route that now wins it.
func (p *Proxy) reroute(candidates []frontend) difference {
	d := difference{before: map[frontend]route{}, parts: map[part]int{}}
	count := func(f frontend, r route, by int) {
		for _, needed := range partsOf(f, r) {
			d.parts[needed] += by
		}
	}
	// Without the list, only the node's own connections miss a listener. Who looks for conflicts reports the failure.
	listening := sync.OnceValues(listeners.List)
	for f := range sets.New(candidates...) {
		old, existed := p.routes[f]
		now, exists := p.requests.winner(f)
		if now.exposure.onTheMachine() {
			sockets, _ := listening()
			now.held = listeners.Addresses(f.heldBy(sockets, p.node.Loopback))
		}
		if existed == exists && old.equal(now) {
			continue
		}
		d.changed = append(d.changed, f)
		if existed {
			d.before[f] = old
			delete(p.routes, f)
			count(f, old, -1)
		}
		if exists {
			p.routes[f] = now
			count(f, now, +1)
		}
	}
	return d
}

// apply keeps to the kernel's order: nothing is named before it exists, or removed while it is named.
func (p *Proxy) apply(change *firewall.Transaction, candidates []frontend) (changed []frontend) {
	d := p.reroute(candidates)
	var verdicts, unused []part
	for needed, by := range d.parts {
		switch had := p.parts[needed]; {
		case had+by == 0:
			unused = append(unused, needed)
		case had == 0 && needed.leadsToChain():
			verdicts = append(verdicts, needed)
		case had == 0:
			needed.add(change)
		}
		p.parts[needed] += by
	}
	obsolete := p.writeChains(change, d)
	for _, verdict := range verdicts {
		verdict.add(change)
	}
	for _, name := range obsolete {
		change.ReplaceRules(firewall.Chain{Name: name})
	}
	for _, gone := range unused {
		gone.remove(change)
		delete(p.parts, gone)
	}
	for _, name := range obsolete {
		change.DeleteChain(name)
	}
	return d.changed
}

// writeChains returns the chains that no route needs any more.
func (p *Proxy) writeChains(change *firewall.Transaction, d difference) (obsolete []string) {
	for _, f := range d.changed {
		var had []string
		if old, existed := d.before[f]; existed {
			had = chainNames(f, old)
		}
		if now, exists := p.routes[f]; exists {
			for _, chain := range chainsOf(f, now, p.node) {
				if i := slices.Index(had, chain.Name); i >= 0 {
					change.ReplaceRules(chain)
					had = slices.Delete(had, i, i+1)
				} else {
					change.AddChain(chain)
				}
			}
		}
		obsolete = append(obsolete, had...)
	}
	return obsolete
}
