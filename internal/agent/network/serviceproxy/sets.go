package serviceproxy

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"berth/internal/agent/network/firewall"
)

// The table's sets. A verdict map cannot be asked whether it has a key, so each has a set of its keys beside it.
const (
	addressVerdicts = "address-chains"
	addressSet      = "addresses"
	portVerdicts    = "port-chains"
	portSet         = "ports"
	clusterIPSet    = "cluster-ips"
	hairpinSet      = "hairpins"
	// affinityPrefix starts the name of the set of clients that stick to one endpoint of one Service.
	affinityPrefix = "clients-"
	// maxAffinityClients is how many clients one endpoint remembers.
	maxAffinityClients = 65535
)

// Their keys.
const (
	byAddress  = firewall.Destination | firewall.Service
	byPort     = firewall.Service
	byBothEnds = firewall.Source | firewall.Destination
)

func fixedSets() []firewall.Set {
	return []firewall.Set{
		{Name: addressVerdicts, Key: byAddress, Kind: firewall.VerdictMap},
		{Name: addressSet, Key: byAddress},
		{Name: portVerdicts, Key: byPort, Kind: firewall.VerdictMap},
		{Name: portSet, Key: byPort},
		{Name: clusterIPSet, Key: firewall.Destination},
		{Name: hairpinSet, Key: byBothEnds},
	}
}

func affinitySet(r route, endpoint netip.Addr) string {
	return fmt.Sprintf("%s%.8x-%s", affinityPrefix, sha256.Sum256([]byte(r.service.String())), endpoint)
}

// part is an element of a fixed set, or a whole affinity set. Several frontends can need the same one.
type part struct {
	set     string
	element firewall.Element
}

func partsOf(f frontend, r route) []part {
	key := firewall.Element{Destination: f.address, Protocol: f.protocol, Port: f.port}
	verdict := key
	verdict.Goto = f.String()
	parts := []part{{portVerdicts, verdict}, {portSet, key}}
	if f.address.IsValid() {
		parts = []part{{addressVerdicts, verdict}, {addressSet, key}}
	}
	if r.exposure == clusterIP {
		parts = append(parts, part{clusterIPSet, firewall.Element{Destination: f.address}})
	}
	for _, e := range r.allEndpoints() {
		if e.local {
			parts = append(parts, part{hairpinSet, firewall.Element{Source: e.Addr(), Destination: e.Addr()}})
		}
		if r.affinity > 0 {
			parts = append(parts, part{set: affinitySet(r, e.Addr())})
		}
	}
	return parts
}

func (p part) isAffinitySet() bool { return strings.HasPrefix(p.set, affinityPrefix) }

func (p part) leadsToChain() bool { return p.element.Goto != "" }

func (p part) definition() firewall.Set {
	for _, set := range fixedSets() {
		if set.Name == p.set {
			return set
		}
	}
	return firewall.Set{Name: p.set, Key: firewall.Source, Kind: firewall.DynamicSet, Size: maxAffinityClients}
}

func (p part) add(change *firewall.Transaction) {
	if p.isAffinitySet() {
		change.AddSet(p.definition())
	} else {
		change.AddElement(p.definition(), p.element)
	}
}

func (p part) remove(change *firewall.Transaction) {
	if p.isAffinitySet() {
		change.DeleteSet(p.definition())
	} else {
		change.DeleteElement(p.definition(), p.element)
	}
}
