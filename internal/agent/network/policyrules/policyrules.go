// Package policyrules turns NetworkPolicies into the chains and sets that fence one node's pods. It is pure.
//
// A policy that selects a pod of the node has a chain for each Path, and pods that the same policies select share a chain
// of jumps to those. Only sets hold the addresses of pods, so a pod that comes or goes changes elements and no rule.
package policyrules

import (
	"crypto/sha256"
	"fmt"
	"net/netip"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
)

// Scope says whose policies they are. A policy knows only the pods and namespaces of its own scope.
type Scope int

const (
	// Cluster has the API server's policies, for assigned and static pods.
	Cluster Scope = iota
	// Local has those of the node's manifests, for their workloads and static pods.
	Local
	// Scopes is how many there are.
	Scopes
)

// Path is a kind of connection.
type Path string

const (
	// Ingress leads to a pod of the node, and Egress from one.
	Ingress Path = "in"
	Egress  Path = "out"
	// FromProxy leads from the Ingress proxy of any node to a pod of this one, and ToProxy from such a pod to this node's proxy.
	FromProxy Path = "from-proxy"
	ToProxy   Path = "to-proxy"
)

// Paths are all.
func Paths() []Path { return []Path{Ingress, Egress, FromProxy, ToProxy} }

// direction is Ingress or Egress.
func (p Path) direction() Path {
	if p == Egress || p == ToProxy {
		return Egress
	}
	return Ingress
}

// Pod is one of the node's, which knows those better than the cluster does.
type Pod struct {
	policyfeed.Identity
	In [Scopes]bool
	// Link is the node's end of the pod's. It is "" for a pod that the rules cannot fence, which is only a peer.
	Link string
}

// Node is what the rules take from the node.
type Node struct {
	// Range is the node's in a cluster. No address in it has an identity unless a Pod has it.
	Range netip.Prefix
	// Address stands for the Ingress proxy in an ipBlock. So does each scope's ProxySource, for connections from the proxy.
	Address      netip.Addr
	ProxySources [Scopes]netip.Addr
	// NameServers are where the helper answers pods, once the port 53 has been translated.
	NameServers [2]netip.AddrPort
}

// OtherNode has the addresses from which one sends to this node's pods.
type OtherNode struct {
	Address netip.Addr
	// TunnelEnd takes the place of Address in VXLAN and WireGuard, and ProxySource for the Ingress proxy.
	TunnelEnd, ProxySource netip.Addr
}

// Inputs are all that the rules follow from. The Compiler keeps Pods, which must not be changed afterwards.
type Inputs struct {
	States [Scopes]*policyfeed.State
	Pods   map[netip.Addr]Pod
	Node   Node
	Others []OtherNode
}

// Rule accepts a connection that has all of the fields that are set, or sends it through the chain Jump.
type Rule struct {
	// Peer is the field that Addresses, a set's name, or Prefix must hold.
	Peer      firewall.Key
	Addresses string
	Prefix    netip.Prefix
	Protocol  byte
	// Ports go from the first to the last.
	Ports [2]uint16
	// NamedPort is a set that must have the receiver with its protocol and port.
	NamedPort string
	Jump      string
	Comment   string
}

// The sets that every table has.
const (
	// SelfSet has each isolated pod as both ends.
	SelfSet = "selves"
	// LinkSet has the links of the pods that the rules can fence.
	LinkSet  = "links"
	ProxySet = "proxies"
)

// IsolatedSet has the pods that a policy isolates in a path's direction.
func IsolatedSet(path Path) string { return "isolated-" + string(path.direction()) }

// ChainMap leads from such a pod to the chain of what its policies allow, unless they allow nothing.
func ChainMap(path Path) string { return "chains-" + string(path) }

// Subject is the field of a packet that has the node's pod.
func (p Path) Subject() firewall.Key {
	if p.direction() == Egress {
		return firewall.Source
	}
	return firewall.Destination
}

// FixedSets are those that every table has.
func FixedSets() []firewall.Set {
	all := []firewall.Set{selfSet(), linkSet(), proxySet(), isolatedSet(Ingress), isolatedSet(Egress)}
	for _, path := range Paths() {
		all = append(all, chainMap(path))
	}
	return all
}

func selfSet() firewall.Set {
	return firewall.Set{Name: SelfSet, Key: firewall.Source | firewall.Destination}
}

func linkSet() firewall.Set { return firewall.Set{Name: LinkSet, Key: firewall.InLink} }

func proxySet() firewall.Set { return firewall.Set{Name: ProxySet, Key: firewall.Source} }

func isolatedSet(path Path) firewall.Set {
	return firewall.Set{Name: IsolatedSet(path), Key: path.Subject()}
}

func chainMap(path Path) firewall.Set {
	return firewall.Set{Name: ChainMap(path), Key: path.Subject(), Kind: firewall.VerdictMap}
}

// nameOf keeps users' text out of names. The digest is long enough that nobody can give a policy the name of another.
func nameOf(prefix, text string) string {
	return fmt.Sprintf("%s-%.12x", prefix, sha256.Sum256([]byte(text)))
}

// Changes lead from one state of the table to the next.
type Changes struct {
	AddedSets, RemovedSets []firewall.Set
	// AddedBlocks are sets of ranges, which never change.
	AddedBlocks map[string][]netip.Prefix
	// An element that changes is in both.
	RemovedElements, AddedElements map[firewall.Set][]firewall.Element
	// Chains have all the rules of each that is new or differs.
	Chains        map[string][]Rule
	RemovedChains []string
}

// Empty reports whether the table stays as it is.
func (c Changes) Empty() bool {
	return len(c.AddedSets)+len(c.RemovedSets)+len(c.AddedBlocks)+len(c.RemovedElements)+len(c.AddedElements)+len(c.Chains)+len(c.RemovedChains) == 0
}
