package firewall

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// Match is one condition of a rule. The zero Match holds for every packet.
type Match struct {
	kind    matchKind
	negated bool
	key     Key
	number  uint32
	// last ends a range that begins at number.
	last   uint16
	prefix netip.Prefix
	// name is that of a link or a set.
	name string
}

type matchKind uint8

const (
	matchAll matchKind = iota
	matchSource
	matchDestination
	matchLocalSource
	matchLocalDestination
	matchAddressOfInLink
	matchProtocol
	matchPort
	matchSourcePort
	matchState
	matchLabel
	matchInLink
	matchOutLink
	matchReplyLink
	matchReplySameWay
	matchListener
	matchVXLAN
	matchOneIn
	matchSet
	matchPortRange
	matchUser
	matchEtherType
)

// From matches the sender's address.
func From(prefix netip.Prefix) Match { return Match{kind: matchSource, prefix: prefix} }

// NotFrom is the opposite of From.
func NotFrom(prefix netip.Prefix) Match { return From(prefix).not() }

// To matches the receiver's address.
func To(prefix netip.Prefix) Match { return Match{kind: matchDestination, prefix: prefix} }

// NotTo is the opposite of To.
func NotTo(prefix netip.Prefix) Match { return To(prefix).not() }

// FromLocal matches a sender that has one of the node's addresses.
func FromLocal() Match { return Match{kind: matchLocalSource} }

// NotFromLocal is the opposite of FromLocal.
func NotFromLocal() Match { return FromLocal().not() }

// ToLocal matches a receiver that is the node, on loopback too.
func ToLocal() Match { return Match{kind: matchLocalDestination} }

// NotToTheLinksAddress matches unless the receiver is an address of the link by which the packet came.
func NotToTheLinksAddress() Match { return Match{kind: matchAddressOfInLink}.not() }

// ProtocolIs takes an IP protocol number.
func ProtocolIs(protocol byte) Match { return Match{kind: matchProtocol, number: uint32(protocol)} }

// PortIs matches the receiver's port. It must follow ProtocolIs.
func PortIs(port uint16) Match { return Match{kind: matchPort, number: uint32(port)} }

// SourcePortIs matches the sender's port. It must follow ProtocolIs.
func SourcePortIs(port uint16) Match { return Match{kind: matchSourcePort, number: uint32(port)} }

// PortWithin is PortIs for a range, with both of its ends.
func PortWithin(first, last uint16) Match {
	if first == last {
		return PortIs(first)
	}
	return Match{kind: matchPortRange, number: uint32(first), last: last}
}

// SentBy matches a packet from a socket of one of the machine's users.
func SentBy(uid uint32) Match { return Match{kind: matchUser, number: uid} }

// CarriesIPv4 matches a frame in a table of the family Bridge. It must come before a match of its addresses.
func CarriesIPv4() Match { return Match{kind: matchEtherType, number: unix.ETH_P_IP} }

// CarriesARP is CarriesIPv4 for ARP.
func CarriesARP() Match { return Match{kind: matchEtherType, number: unix.ETH_P_ARP} }

// State is a set of the states of a connection.
type State uint32

// Translated means that a DNAT has sent the connection elsewhere. nftables cannot test it together with the others.
const (
	New State = 1 << iota
	Related
	Established
	Translated

	// UnderWay is a connection that has been answered, and the errors about one.
	UnderWay = Related | Established
)

// ConnectionIs matches a connection in any of the states.
func ConnectionIs(states State) Match { return Match{kind: matchState, number: uint32(states)} }

// ConnectionIsNot is the opposite of ConnectionIs.
func ConnectionIsNot(states State) Match { return ConnectionIs(states).not() }

// HasLabel matches a connection with the label.
func HasLabel(label Label) Match { return Match{kind: matchLabel, number: uint32(label)} }

// ArrivesOn matches a packet that has come in by the link. A name that ends in + stands for all that start with the rest.
func ArrivesOn(link string) Match { return Match{kind: matchInLink, name: link} }

// LeavesBy is ArrivesOn for the link by which a packet goes out.
func LeavesBy(link string) Match { return Match{kind: matchOutLink, name: link} }

// DoesNotLeaveBy is the opposite of LeavesBy.
func DoesNotLeaveBy(link string) Match { return LeavesBy(link).not() }

// ReplyLeavesBy matches if the route to the sender has the link.
func ReplyLeavesBy(link string) Match { return Match{kind: matchReplyLink, name: link} }

// ReplyLeavesTheSameWay matches if the route to the sender has the link by which the packet came.
func ReplyLeavesTheSameWay() Match { return Match{kind: matchReplySameWay} }

// HasListener matches if a socket of the machine would take the packet. It does not ask whether the receiver is the machine.
func HasListener() Match { return Match{kind: matchListener} }

// VXLANIs matches the ID in a UDP datagram that is VXLAN.
func VXLANIs(id uint32) Match { return Match{kind: matchVXLAN, number: id} }

// OneIn matches at random.
func OneIn(n int) Match {
	if n == 1 {
		return Match{}
	}
	return Match{kind: matchOneIn, number: uint32(n)}
}

// In matches if a set has the packet's key.
func In(key Key, set string) Match { return Match{kind: matchSet, key: key, name: set} }

// NotIn is the opposite of In.
func NotIn(key Key, set string) Match { return In(key, set).not() }

func (m Match) not() Match {
	m.negated = true
	return m
}

// ForAnyListener matches a connection from elsewhere that is meant for a program of the machine.
func ForAnyListener() []Match { return []Match{ToLocal(), NotFromLocal(), HasListener()} }

// ForListenerOn matches a connection of the machine's own to an address that is known to be held, or with the
// unspecified address to any. HasListener would find the sender's socket.
func ForListenerOn(address netip.Addr) []Match {
	if address.IsUnspecified() {
		return []Match{ToLocal(), FromLocal()}
	}
	return []Match{ToLocal(), FromLocal(), To(Only(address))}
}
