package policyrules

import (
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
)

// Compiler knows what the table holds, and what has happened since. Its zero value has only the FixedSets, without elements.
type Compiler struct {
	layout layout
	// members has the port of each address in each selection's set.
	members map[firewall.Set]map[[4]byte]uint16
	// last has the inputs that Next can compare for itself.
	last Inputs

	// These are what Note has heard.
	policiesChanged, addOnsChanged, allChanged bool
	changedAddresses                           []netip.Addr
	changedNamespaces                          []string
}

// Note must be told of each update of a State.
func (c *Compiler) Note(update policyfeed.Update) {
	c.allChanged = c.allChanged || update.Reset
	c.addOnsChanged = c.addOnsChanged || update.Reset
	c.policiesChanged = c.policiesChanged || len(update.Policies) > 0
	c.changedAddresses = append(c.changedAddresses, update.Freed...)
	for _, group := range update.Groups {
		c.changedAddresses = append(c.changedAddresses, group.Addresses...)
	}
	for _, namespace := range update.Namespaces {
		c.changedNamespaces = append(c.changedNamespaces, namespace.Name)
		c.addOnsChanged = c.addOnsChanged || isAddOnNamespace(namespace.Name)
	}
}

// Isolates reports whether the table fences a pod on any path.
func (c *Compiler) Isolates(address netip.Addr) bool {
	return c.layout.entries.Has(entry{selfSet(), firewall.Element{Source: address, Destination: address}})
}

// Next returns what the table needs to follow the inputs, and takes that as done.
func (c *Compiler) Next(in Inputs) Changes {
	changes := Changes{
		AddedBlocks:     map[string][]netip.Prefix{},
		RemovedElements: map[firewall.Set][]firewall.Element{},
		AddedElements:   map[firewall.Set][]firewall.Element{},
		Chains:          map[string][]Rule{},
	}
	changedPods := changedPods(c.last.Pods, in.Pods)
	if c.addOnsChanged || in.Node != c.last.Node || !slices.Equal(in.Others, c.last.Others) {
		c.layout.policies = nil
	}
	if c.layout.policies == nil || c.policiesChanged || len(changedPods) > 0 {
		next := layOut(in, c.layout.policies)
		changes.follow(c.layout, next)
		c.layout = next
	}
	c.allChanged = c.allChanged || in.Node.Range != c.last.Node.Range
	c.updateMembers(&changes, in, changedPods)
	*c = Compiler{layout: c.layout, members: c.members, last: in}
	return changes
}

func changedPods(old, now map[netip.Addr]Pod) (changed []netip.Addr) {
	for address := range sets.KeySet(old).Union(sets.KeySet(now)) {
		a, had := old[address]
		b, has := now[address]
		if had != has || a.In != b.In || a.Link != b.Link || a.Namespace != b.Namespace || !maps.Equal(a.Labels, b.Labels) || !slices.Equal(a.Ports, b.Ports) {
			changed = append(changed, address)
		}
	}
	return changed
}

func (c *Changes) follow(old, now layout) {
	for name, rules := range now.chains {
		if !slices.Equal(rules, old.chains[name]) {
			c.Chains[name] = rules
		}
	}
	c.RemovedChains = missingFrom(now.chains, old.chains)
	c.AddedSets = missingFrom(old.selections, now.selections)
	c.RemovedSets = missingFrom(now.selections, old.selections)
	for _, name := range missingFrom(old.blocks, now.blocks) {
		c.AddedBlocks[name] = now.blocks[name]
	}
	for _, name := range missingFrom(now.blocks, old.blocks) {
		c.RemovedSets = append(c.RemovedSets, firewall.Set{Name: name, Key: firewall.Source})
	}
	for _, e := range missingFrom(now.entries, old.entries) {
		c.RemovedElements[e.set] = append(c.RemovedElements[e.set], e.element)
	}
	for _, e := range missingFrom(old.entries, now.entries) {
		c.AddedElements[e.set] = append(c.AddedElements[e.set], e.element)
	}
}

// missingFrom lists the keys of all that some lacks.
func missingFrom[M ~map[K]V, K comparable, V any](some, all M) (missing []K) {
	for key := range all {
		if _, has := some[key]; !has {
			missing = append(missing, key)
		}
	}
	return missing
}
