package serviceproxy

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/clustercache"
)

// candidate is an endpoint that can take a connection: it is ready, or it is terminating and still serves.
type candidate struct {
	endpoint
	ready bool
	hints *discoveryv1.EndpointHints
}

// choice is the endpoints that get new connections, in order.
type choice struct {
	endpoints []endpoint
	// elsewhere means that there is none only because a traffic policy is Local.
	elsewhere bool
}

func (c choice) equal(other choice) bool {
	return c.elsewhere == other.elsewhere && slices.Equal(c.endpoints, other.endpoints)
}

// Endpoints are those that get a Service port's new connections from a node, unless a traffic policy is Local.
func Endpoints(entry clustercache.Entry, port v1.ServicePort, node Node) (addresses []netip.AddrPort) {
	for _, e := range amongAll(candidatesOf(entry, port, node), node).endpoints {
		addresses = append(addresses, e.AddrPort)
	}
	return addresses
}

func candidatesOf(entry clustercache.Entry, port v1.ServicePort, node Node) (candidates []candidate) {
	for _, slice := range entry.Slices {
		for _, target := range slice.Ports {
			if ptr.Deref(target.Name, "") != port.Name || protocolOf(ptr.Deref(target.Protocol, "")) != protocolOf(port.Protocol) || target.Port == nil {
				continue
			}
			for _, e := range slice.Endpoints {
				if !clustercache.Routable(e) {
					continue
				}
				local := ptr.Deref(e.NodeName, "") == node.Name
				// Another node's standalone address would lead to one of this node's pods.
				if address := usable(e.Addresses[0]); len(address) > 0 && (local || e.NodeName == nil || !node.Standalone.Contains(address[0])) {
					at := endpoint{netip.AddrPortFrom(address[0], uint16(*target.Port)), local}
					candidates = append(candidates, candidate{at, clustercache.Ready(e), e.Hints})
				}
			}
		}
	}
	return candidates
}

func filter(candidates []candidate, keep func(candidate) bool) []candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !keep(c) })
}

func isReady(c candidate) bool { return c.ready }

// amongAll is for the policy Cluster. Terminating endpoints are the last resort.
func amongAll(candidates []candidate, node Node) choice {
	if ready := filter(candidates, isReady); len(ready) > 0 {
		return choiceOf(nearest(ready, node))
	}
	return choiceOf(candidates)
}

// amongLocal is for the policy Local, which goes before any hint.
func amongLocal(candidates []candidate) choice {
	local := filter(candidates, func(c candidate) bool { return c.local })
	if ready := filter(local, isReady); len(ready) > 0 {
		return choiceOf(ready)
	}
	if len(local) == 0 {
		return choice{elsewhere: len(candidates) > 0}
	}
	return choiceOf(local)
}

// nearest follows the hints for nodes, or else those for zones. Hints that only some endpoints have are being changed, and do not count.
func nearest(ready []candidate, node Node) []candidate {
	var forNode, forZone []candidate
	allHintNodes, allHintZones := true, true
	for _, c := range ready {
		hints := ptr.Deref(c.hints, discoveryv1.EndpointHints{})
		allHintNodes = allHintNodes && len(hints.ForNodes) > 0
		allHintZones = allHintZones && len(hints.ForZones) > 0
		if slices.Contains(hints.ForNodes, discoveryv1.ForNode{Name: node.Name}) {
			forNode = append(forNode, c)
		}
		if slices.Contains(hints.ForZones, discoveryv1.ForZone{Name: node.Zone}) {
			forZone = append(forZone, c)
		}
	}
	switch {
	case allHintNodes && len(forNode) > 0:
		return forNode
	case allHintZones && len(forZone) > 0:
		return forZone
	}
	return ready
}

func choiceOf(candidates []candidate) choice {
	var endpoints []endpoint
	for _, c := range candidates {
		endpoints = append(endpoints, c.endpoint)
	}
	// An endpoint that moves between slices is in both for a moment.
	slices.SortFunc(endpoints, func(a, b endpoint) int { return a.Compare(b.AddrPort) })
	return choice{endpoints: slices.CompactFunc(endpoints, func(a, b endpoint) bool { return a.AddrPort == b.AddrPort })}
}
