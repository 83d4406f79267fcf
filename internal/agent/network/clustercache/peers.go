package clustercache

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/heldports"
)

// SourcesAnnotation lists a node's further addresses, from which its packets reach other nodes, with commas between them.
const SourcesAnnotation = "io.berth.source-addresses"

// PathsAnnotation says that a node answers the probes of package paths, and which ways it takes.
const PathsAnnotation = "io.berth.paths"

// Paths is a value of PathsAnnotation.
type Paths string

// A node of an earlier release, or with a CNI configuration, is NotProbed.
const (
	NotProbed  Paths = ""
	AnyPath    Paths = "direct,vxlan"
	TunnelOnly Paths = "vxlan"
)

// The annotations by which a node tells the others its public key, and the IP:PORT at which it may answer, with commas between them.
const (
	WireGuardKeyAnnotation       = "io.berth.wireguard-key"
	WireGuardEndpointsAnnotation = "io.berth.wireguard-endpoints"
)

// Peer is a node, this one included.
type Peer struct {
	Name    string       `json:"name"`
	Address netip.Addr   `json:"address,omitzero"`
	Range   netip.Prefix `json:"range,omitzero"`
	// Answers means that it runs Berth's agent and has not gone silent.
	Answers bool `json:"answers,omitempty"`
	// Sources is the value of SourcesAnnotation.
	Sources string `json:"sources,omitempty"`
	Paths   Paths  `json:"paths,omitempty"`
	// These are the values of those annotations.
	WireGuardKey       string `json:"wireGuardKey,omitempty"`
	WireGuardEndpoints string `json:"wireGuardEndpoints,omitempty"`
	// HeldPorts is the value of heldports.Annotation.
	HeldPorts string `json:"-"`
}

// SourceAddresses are all from which the node sends to others.
func (p Peer) SourceAddresses() []netip.Addr {
	addresses := []netip.Addr{p.Address}
	for text := range strings.SplitSeq(p.Sources, ",") {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// JoinAddresses makes a value for SourcesAnnotation.
func JoinAddresses(addresses []netip.Addr) string {
	var texts []string
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return strings.Join(texts, ",")
}

// PeerOf leaves out what is not IPv4.
func PeerOf(node *v1.Node) Peer {
	peer := Peer{Name: node.Name, Sources: node.Annotations[SourcesAnnotation], HeldPorts: node.Annotations[heldports.Annotation]}
	peer.Paths = Paths(node.Annotations[PathsAnnotation])
	peer.WireGuardKey, peer.WireGuardEndpoints = node.Annotations[WireGuardKeyAnnotation], node.Annotations[WireGuardEndpointsAnnotation]
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && ip.Is4() && address.Type == v1.NodeInternalIP && !peer.Address.IsValid() {
			peer.Address = ip
		}
	}
	for _, text := range append([]string{node.Spec.PodCIDR}, node.Spec.PodCIDRs...) {
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Addr().Is4() {
			peer.Range = prefix.Masked()
		}
	}
	peer.Answers = strings.HasSuffix(node.Status.NodeInfo.KubeletVersion, "+berth") &&
		slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status != v1.ConditionUnknown })
	return peer
}

// Peer finds a node.
func (c *Cache) Peer(name string) (peer Peer, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	peer, found = c.peers[name]
	return peer, found
}

// Peers lists the nodes by name.
func (c *Cache) Peers() []Peer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.SortedFunc(maps.Values(c.peers), func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
}
