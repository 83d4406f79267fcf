package wireguard

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/agent/network/routes"
)

func TestTheSearchForAPeer(t *testing.T) {
	const private, public, moved, roamed = "192.168.1.2:1", "203.0.113.5:1", "203.0.113.6:1", "203.0.113.5:40000"
	// look is what happens before one, and the endpoint that the kernel is to have after it.
	type look struct {
		after time.Duration
		// answers is where a handshake has come from, and publishes the peer's new endpoints.
		answers, publishes, want string
	}
	for name, looks := range map[string][]look{
		"each in turn":             {{want: private}, {after: time.Second, want: private}, {after: tryFor, want: public}, {after: tryFor, want: private}},
		"the one that answers":     {{want: private}, {after: tryFor, want: public}, {after: tryFor, answers: public, want: public}, {after: time.Minute, want: public}},
		"a peer behind NAT calls":  {{want: private}, {after: tryFor, answers: roamed, want: roamed}, {after: time.Minute, publishes: moved, want: roamed}},
		"a peer falls silent":      {{want: private}, {answers: roamed, want: roamed}, {after: sessionLife + keepAlive, want: roamed}, {after: tryFor, want: private}, {after: tryFor, want: public}},
		"a peer has a new address": {{want: private}, {answers: private, want: private}, {after: time.Second, publishes: moved + " " + public, want: moved}, {after: tryFor, want: public}},
	} {
		t.Run(name, func(t *testing.T) {
			var s search
			var kernel wgtypes.Peer
			now, published := time.Now(), private+" "+public
			for i, l := range looks {
				now = now.Add(l.after)
				if l.answers != "" {
					kernel.Endpoint, kernel.LastHandshakeTime = net.UDPAddrFromAddrPort(netip.MustParseAddrPort(l.answers)), now
					kernel.ReceiveBytes += 92
				}
				if l.publishes != "" {
					published = l.publishes
				}
				var endpoints []netip.AddrPort
				for text := range strings.FieldsSeq(published) {
					endpoints = append(endpoints, netip.MustParseAddrPort(text))
				}
				var set netip.AddrPort
				s, set = s.step(endpoints, kernel, now)
				if set.IsValid() {
					kernel.Endpoint = net.UDPAddrFromAddrPort(set)
				}
				if got := kernel.Endpoint.String(); got != l.want {
					t.Fatalf("after look %d the endpoint is %s, want %s", i, got, l.want)
				}
			}
		})
	}
}

func TestARestartedAgentLeavesAWorkingPeerAloneAndRemovesADeletedOne(t *testing.T) {
	pods, now := netip.MustParsePrefix("10.58.1.0/24"), time.Now()
	working := wgtypes.Peer{
		PublicKey: wgtypes.Key{1}, Endpoint: &net.UDPAddr{IP: net.IPv4(203, 0, 113, 5), Port: 40000}, LastHandshakeTime: now.Add(-time.Minute),
		PersistentKeepaliveInterval: keepAlive, AllowedIPs: []net.IPNet{*routes.IPNet(pods)},
	}
	wanted := map[wgtypes.Key]peer{working.PublicKey: {allowed: []netip.Prefix{pods}, endpoints: []netip.AddrPort{netip.MustParseAddrPort("192.168.1.2:1")}}}
	changes, _ := peerChanges(wanted, []wgtypes.Peer{working, {PublicKey: wgtypes.Key{2}}}, nil, now)
	if len(changes) != 1 || changes[0].PublicKey != (wgtypes.Key{2}) || !changes[0].Remove {
		t.Errorf("the changes are %+v", changes)
	}
}
