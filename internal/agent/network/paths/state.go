// Package paths finds out by which way pod traffic reaches each other node.
//
// A node pings each peer from and to an address in their pod ranges, so the packets take the routes of pods.
// The peer's kernel answers, so an agent that is stopped changes nothing. Both ends see the same round trip fail or work, and so they agree.
package paths

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	// standbyAfter is how many rounds a direct route must fail before the tunnel is tried beside it.
	standbyAfter = 2
	// switchAfter is how many rounds in a row only the tunnel must work. The end of an outage brings both ways back at once.
	switchAfter = 3
	// returnAfter is how many rounds a tunnel must fail before the direct route gets another try.
	returnAfter = 10
	// A peer is reported sooner if its own address answers. One that is off counts as lost before the longer time is over.
	reportAfter       = 10 * time.Second
	reportSilentAfter = 90 * time.Second
)

// Peer is another node that answers the probes, with the route that this one has to it.
type Peer struct {
	Name    string
	Address netip.Addr
	Range   netip.Prefix
	// CanBeDirect means that it is on one of this node's links, and neither insists on the tunnel.
	CanBeDirect, Tunnelled bool
	// Lost means that the control plane does not hear from it either.
	Lost bool
	// WireGuardPort is the one to name in a remedy, or 0 unless the cluster encrypts. NoKey means that the peer takes no part in that.
	WireGuardPort uint16
	NoKey         bool
}

// Answers are those of one round.
type Answers struct {
	// Routed means that the pods' route has worked, and that the answer came back the same way.
	Routed bool
	Tunnel bool
	Node   bool
}

// State is what is known of the ways to one peer.
type State struct {
	// PreferTunnel holds until the tunnel fails, as trying the direct route again would interrupt the pods.
	PreferTunnel bool
	misses       int
	// onlyTunnel and noTunnel count rounds in a row.
	onlyTunnel, noTunnel int
	failingSince         time.Time
	// nodeSince is since when the peer's own address has answered while its pods' range has not.
	nodeSince time.Time
}

// Standby means that the tunnel to the peer is to be set up, for the probes alone.
func (s State) Standby() bool { return s.misses >= standbyAfter }

// Next is pure.
func (s State) Next(peer Peer, answers Answers, now time.Time) State {
	if answers.Routed {
		return State{PreferTunnel: s.PreferTunnel}
	}
	if s.misses == 0 {
		s.failingSince = now
	}
	s.misses++
	if !answers.Node {
		s.nodeSince = time.Time{}
	} else if s.nodeSince.IsZero() {
		s.nodeSince = now
	}
	if answers.Tunnel {
		s.onlyTunnel, s.noTunnel = s.onlyTunnel+1, 0
	} else {
		s.onlyTunnel, s.noTunnel = 0, s.noTunnel+1
	}
	switch {
	case !peer.CanBeDirect:
	case !s.PreferTunnel && s.onlyTunnel >= switchAfter:
		s.PreferTunnel = true
	case s.PreferTunnel && s.noTunnel >= returnAfter:
		s.PreferTunnel = false
	}
	return s
}

// Unreachable reports whether the user must be told.
func (s State) Unreachable(peer Peer, now time.Time) bool {
	if s.misses == 0 || peer.Lost {
		return false
	}
	if peer.NoKey {
		return now.Sub(s.failingSince) >= reportAfter
	}
	return now.Sub(s.failingSince) >= reportSilentAfter || !s.nodeSince.IsZero() && now.Sub(s.nodeSince) >= reportAfter
}

// describe ends with the remedy. It tells of those without a key first, which are the easier to mend.
func describe(unreachable []Peer, tunnelPort int) error {
	withoutKey := slices.DeleteFunc(slices.Clone(unreachable), func(peer Peer) bool { return !peer.NoKey })
	switch {
	case len(unreachable) == 0:
		return nil
	case len(withoutKey) > 0:
		return fmt.Errorf("nothing is sent to node %s, which has published no WireGuard key; upgrade its agent, or run berth-agent doctor there", list(withoutKey))
	case unreachable[0].WireGuardPort != 0:
		return fmt.Errorf("WireGuard does not get through to node %s; open UDP port %d between the nodes, and if both are behind NAT, forward it to one of them",
			list(unreachable), unreachable[0].WireGuardPort)
	}
	return fmt.Errorf("no path works to the pods of node %s; open UDP port %d between the nodes, and let them ping each other's pod ranges, or through NAT use the control plane's --wireguard",
		list(unreachable), tunnelPort)
}

// list names the first few.
func list(unreachable []Peer) string {
	const named = 5
	slices.SortFunc(unreachable, func(a, b Peer) int { return strings.Compare(a.Name, b.Name) })
	var names []string
	for _, peer := range unreachable[:min(len(unreachable), named)] {
		names = append(names, fmt.Sprintf("%s (%s)", peer.Name, peer.Address))
	}
	text := strings.Join(names, ", ")
	if len(unreachable) > named {
		text += fmt.Sprintf(" and %d more", len(unreachable)-named)
	}
	return text
}
