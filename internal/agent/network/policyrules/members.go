package policyrules

import (
	"maps"
	"net/netip"
	"slices"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
)

// updateMembers looks at every candidate of a new set, and for the others only at the addresses that have changed.
func (c *Compiler) updateMembers(changes *Changes, in Inputs, changedPods []netip.Addr) {
	if c.members == nil {
		c.members = map[firewall.Set]map[[4]byte]uint16{}
	}
	for _, set := range changes.RemovedSets {
		delete(c.members, set)
	}
	changed := slices.Concat(changedPods, c.changedAddresses, in.addressesIn(c.changedNamespaces))
	for set, s := range c.layout.selections {
		members, known := c.members[set]
		addresses := changed
		if !known {
			members = map[[4]byte]uint16{}
			c.members[set] = members
		}
		if !known || c.allChanged {
			addresses = in.candidates(s)
			for member := range members {
				addresses = append(addresses, netip.AddrFrom4(member))
			}
		}
		for _, address := range addresses {
			if address.Is4() {
				changes.place(set, s, members, address, in)
			}
		}
	}
}

// place puts an address into a set, or takes it out, if it belongs elsewhere now.
func (c *Changes) place(set firewall.Set, s selection, members map[[4]byte]uint16, address netip.Addr, in Inputs) {
	oldPort, was := members[address.As4()]
	port, is := in.portAt(s, address)
	if was == is && oldPort == port {
		return
	}
	if was {
		delete(members, address.As4())
		c.RemovedElements[set] = append(c.RemovedElements[set], firewall.Element{Destination: address, Protocol: protocolNumber(s.protocol), Port: oldPort})
	}
	if is {
		members[address.As4()] = port
		c.AddedElements[set] = append(c.AddedElements[set], firewall.Element{Destination: address, Protocol: protocolNumber(s.protocol), Port: port})
	}
}

// portAt says whether a selection has an address. What the cluster says of one on this node may be about an earlier pod.
func (in Inputs) portAt(s selection, address netip.Addr) (port uint16, selected bool) {
	state := in.States[s.scope]
	own, isOwn := in.Pods[address]
	identity, held := own.Identity, isOwn && own.In[s.scope]
	if !isOwn && !s.onlyOwn && !in.Node.Range.Contains(address) {
		identity, held = state.IdentityAt(address)
	}
	if !held || !s.hasNamespaceOf(state, identity.Namespace) {
		return 0, false
	}
	return s.portOf(identity)
}

// candidates are all that a selection has, and some more.
func (in Inputs) candidates(s selection) (addresses []netip.Addr) {
	selected := func(pod policyfeed.Identity) bool {
		_, selected := s.portOf(pod)
		return selected
	}
	for address, pod := range in.Pods {
		if selected(pod.Identity) {
			addresses = append(addresses, address)
		}
	}
	if s.onlyOwn {
		return addresses
	}
	state := in.States[s.scope]
	for namespace := range state.NamespacesWithPods() {
		if s.hasNamespaceOf(state, namespace) {
			addresses = append(addresses, state.AddressesIn(namespace, selected)...)
		}
	}
	return addresses
}

// addressesIn has those of the pods in some namespaces, and some more.
func (in Inputs) addressesIn(namespaces []string) (addresses []netip.Addr) {
	if len(namespaces) == 0 {
		return nil
	}
	for _, state := range in.States {
		for _, namespace := range namespaces {
			addresses = append(addresses, state.AddressesIn(namespace, func(policyfeed.Identity) bool { return true })...)
		}
	}
	return slices.AppendSeq(addresses, maps.Keys(in.Pods))
}
