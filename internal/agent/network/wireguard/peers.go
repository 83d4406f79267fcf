package wireguard

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/agent/network/routes"
)

const (
	// keepAlive holds a NAT's entry open, also while the agent is down. No node can be sure that it is behind none.
	keepAlive = 25 * time.Second
	// sessionLife is how long WireGuard uses a session.
	sessionLife = 180 * time.Second
	// tryFor is a little more than the time between two of WireGuard's attempts at a handshake.
	tryFor = 6 * time.Second
	// silentAfter allows for idle peers, which may let a session run out and make the next only with a keep-alive.
	// To search sooner would lose the port that a NAT has given the peer.
	silentAfter = sessionLife + keepAlive + tryFor
)

// search is how far the node has come in finding where a peer answers. One behind NAT answers nowhere,
// but calls by itself, and the kernel then keeps the address that it came from.
type search struct {
	endpoints []netip.AddrPort
	received  int64
	// tried is when the last endpoint was set. It is zero while the peer is heard.
	tried time.Time
	next  int
}

// step is pure. It returns the endpoint to set now, which is not valid if the present one is to stay.
func (s search) step(endpoints []netip.AddrPort, observed wgtypes.Peer, now time.Time) (search, netip.AddrPort) {
	var present netip.AddrPort
	if observed.Endpoint != nil {
		present = netip.AddrPortFrom(observed.Endpoint.AddrPort().Addr().Unmap(), uint16(observed.Endpoint.Port))
	}
	searching := !s.tried.IsZero()
	withdrawn := slices.Contains(s.endpoints, present) && !slices.Contains(endpoints, present)
	heard := searching && observed.ReceiveBytes > s.received || !searching && now.Sub(observed.LastHandshakeTime) < silentAfter
	s.endpoints, s.received = endpoints, observed.ReceiveBytes
	switch {
	case heard && !withdrawn, len(endpoints) == 0:
		s.tried, s.next = time.Time{}, 0
	case withdrawn || !present.IsValid():
		s.tried, s.next = now, 1
		return s, endpoints[0]
	case now.Sub(s.tried) >= tryFor:
		s.tried, s.next = now, s.next+1
		return s, endpoints[(s.next-1)%len(endpoints)]
	}
	return s, netip.AddrPort{}
}

// peerChanges is pure. It leaves a peer alone that is as it should be, and so keeps its session.
func peerChanges(wanted map[wgtypes.Key]peer, present []wgtypes.Peer, before map[wgtypes.Key]search, now time.Time) (changes []wgtypes.PeerConfig, after map[wgtypes.Key]search) {
	observed := map[wgtypes.Key]wgtypes.Peer{}
	for _, peer := range present {
		observed[peer.PublicKey] = peer
		if _, stays := wanted[peer.PublicKey]; !stays {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
		}
	}
	after = map[wgtypes.Key]search{}
	for key, peer := range wanted {
		change := wgtypes.PeerConfig{PublicKey: key}
		var endpoint netip.AddrPort
		after[key], endpoint = before[key].step(peer.endpoints, observed[key], now)
		if endpoint.IsValid() {
			change.Endpoint = net.UDPAddrFromAddrPort(endpoint)
		}
		if observed[key].PersistentKeepaliveInterval != keepAlive {
			change.PersistentKeepaliveInterval = new(keepAlive)
		}
		if !sameRanges(peer.allowed, observed[key].AllowedIPs) {
			change.ReplaceAllowedIPs = true
			for _, allowed := range peer.allowed {
				change.AllowedIPs = append(change.AllowedIPs, *routes.IPNet(allowed))
			}
		}
		if change.Endpoint != nil || change.PersistentKeepaliveInterval != nil || change.ReplaceAllowedIPs {
			changes = append(changes, change)
		}
	}
	return changes, after
}

func sameRanges(wanted []netip.Prefix, present []net.IPNet) bool {
	return len(wanted) == len(present) && !slices.ContainsFunc(present, func(network net.IPNet) bool {
		prefix, _ := netip.ParsePrefix(network.String())
		return !slices.Contains(wanted, prefix)
	})
}
