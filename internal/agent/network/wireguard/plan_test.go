package wireguard

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/agent/network/clustercache"
)

// node has the range 10.58.N.0/24, and with key 0 no key.
func node(n int, address string, key byte, endpoints string) clustercache.Peer {
	peer := clustercache.Peer{Name: fmt.Sprint(n), Address: netip.MustParseAddr(address), Range: netip.MustParsePrefix(fmt.Sprintf("10.58.%d.0/24", n)), WireGuardEndpoints: endpoints}
	if key != 0 {
		peer.WireGuardKey = wgtypes.Key{key}.String()
	}
	return peer
}

func layoutWith(others ...clustercache.Peer) Layout {
	return Layout{
		Self: node(0, "192.0.2.1", 0, ""), Others: others, Port: DefaultPort, ClearPorts: ClearPorts(6443),
		Pods: netip.MustParsePrefix("10.58.0.0/16"), Services: netip.MustParsePrefix("10.96.0.0/16"),
	}
}

func TestWhatEachPeerIsAllowed(t *testing.T) {
	badKey := node(1, "192.0.2.2", 0, "")
	badKey.WireGuardKey = "nonsense"
	for name, test := range map[string]struct {
		others []clustercache.Peer
		// protected is all that must not go in clear.
		peers, protected string
	}{
		"its range and its address": {
			[]clustercache.Peer{node(1, "192.0.2.2", 1, "192.0.2.2:1")},
			"1: [10.58.1.0/24 192.0.2.2/32] [192.0.2.2:1]", "[10.58.1.0/24] [192.0.2.2/32]",
		},
		"no key":    {[]clustercache.Peer{node(1, "192.0.2.2", 0, "")}, "", "[10.58.1.0/24] [192.0.2.2/32]"},
		"a bad key": {[]clustercache.Peer{badKey}, "", "[10.58.1.0/24] [192.0.2.2/32]"},
		"an address in another's range, or a Service's": {
			[]clustercache.Peer{node(1, "10.58.2.5", 1, ""), node(2, "10.96.0.10", 2, "")},
			"1: [10.58.1.0/24] []; 2: [10.58.2.0/24] []", "[10.58.1.0/24 10.58.2.0/24] []",
		},
		"another's address": {
			[]clustercache.Peer{node(1, "192.0.2.2", 1, ""), node(2, "192.0.2.2", 2, "")},
			"1: [10.58.1.0/24] []; 2: [10.58.2.0/24] []", "[10.58.1.0/24 10.58.2.0/24] [192.0.2.2/32]",
		},
		"this node's address, or none": {
			[]clustercache.Peer{node(1, "192.0.2.1", 1, ""), node(2, "127.0.0.1", 2, "")},
			"1: [10.58.1.0/24] []; 2: [10.58.2.0/24] []", "[10.58.1.0/24 10.58.2.0/24] []",
		},
		"another's key": {
			[]clustercache.Peer{node(1, "192.0.2.2", 1, "192.0.2.2:1"), node(2, "192.0.2.3", 1, "192.0.2.3:1")},
			"1: [10.58.1.0/24 192.0.2.2/32 10.58.2.0/24 192.0.2.3/32] [192.0.2.2:1 192.0.2.3:1]", "[10.58.1.0/24 10.58.2.0/24] [192.0.2.2/32 192.0.2.3/32]",
		},
		"bad endpoints, and too many": {
			[]clustercache.Peer{node(1, "192.0.2.2", 1, "x,127.0.0.1:1,169.254.0.1:1,10.58.0.2:1,[2001:db8::1]:1,192.0.2.2:0,192.0.2.2:1,192.0.2.2:2,192.0.2.2:3,192.0.2.2:4")},
			"1: [10.58.1.0/24 192.0.2.2/32] [192.0.2.2:1 192.0.2.2:2 192.0.2.2:3]", "[10.58.1.0/24] [192.0.2.2/32]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := layoutWith(test.others...).plan()
			var peers []string
			for key, peer := range p.peers {
				peers = append(peers, fmt.Sprint(key[0], ": ", peer.allowed, " ", peer.endpoints))
			}
			slices.Sort(peers)
			if got := strings.Join(peers, "; "); got != test.peers {
				t.Errorf("the peers are %q, want %q", got, test.peers)
			}
			sets := p.guard().Sets
			if got := fmt.Sprint(sets[remotePodSet], sets[nodeSet]); got != test.protected {
				t.Errorf("the guard has %q, want %q", got, test.protected)
			}
		})
	}
}

func TestWithoutALinkEveryOtherNodeIsUnreachable(t *testing.T) {
	var unreachable []string
	for _, route := range layoutWith(node(1, "192.0.2.2", 1, "")).plan().routes(nil, netip.Addr{}) {
		if route.Type != unix.RTN_UNREACHABLE {
			t.Errorf("there is the route %s", route)
		}
		unreachable = append(unreachable, route.Dst.String())
	}
	if got, want := strings.Join(unreachable, " "), "10.58.1.0/24 192.0.2.2/32"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANodePublishesOnlyEndpointsThatOthersCanUse(t *testing.T) {
	own := netip.MustParseAddrPort("192.168.1.2:51890")
	got := JoinEndpoints(netip.AddrPort{}, own, own, netip.MustParseAddrPort("127.0.0.1:51890"), netip.MustParseAddrPort("203.0.113.5:51890"))
	if want := "192.168.1.2:51890,203.0.113.5:51890"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAKeyIsKeptForItsNodeAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key.json")
	var keys []wgtypes.Key
	for _, name := range []string{"a", "a", "copy-of-a"} {
		key, err := loadOrCreateKey(path, name)
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, key)
	}
	if keys[0] != keys[1] || keys[1] == keys[2] {
		t.Errorf("the same node has the same key: %t, and so has another: %t", keys[0] == keys[1], keys[1] == keys[2])
	}
}
