package clusternet

import (
	"net/netip"
	"time"
)

// Mode says whether the agent runs the cluster's network.
type Mode string

// Auto is On with Berth's control plane, and Off with Kubernetes.
const (
	Auto Mode = "auto"
	On   Mode = "on"
	Off  Mode = "off"
)

// Settings come from the flags.
type Settings struct {
	Mode         Mode
	AlwaysTunnel bool
	// NameServers, if there are any, take the place of the agent's own.
	NameServers  []netip.Addr
	Domain       string
	DrainPort    uint16
	DrainTimeout time.Duration
	// These count only while the cluster encrypts. WireGuardEndpoint is valid if the user has named one.
	WireGuardPort     uint16
	WireGuardEndpoint netip.AddrPort
}

// Serves reports whether a node with these settings runs the cluster's network, under Berth's control plane or under Kubernetes.
func (s Settings) Serves(berth bool) bool { return s.Mode == On || s.Mode == Auto && berth }

// NeedsCNI reports whether the cluster's own CNI plugin must connect the pods. No other node would reach the built-in bridge.
func (s Settings) NeedsCNI(berth bool) bool { return !berth && !s.Serves(berth) }

// NameServer is where such a node answers DNS, the same on every node. It is not valid if the node does not.
// Its port is not 53, which another program on the node may hold on all addresses.
func (s Settings) NameServer(berth bool) netip.AddrPort {
	if !s.Serves(berth) || len(s.NameServers) > 0 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(anchorAddress(), 10253)
}

func anchorAddress() netip.Addr { return netip.AddrFrom4([4]byte{169, 254, 53, 53}) }
