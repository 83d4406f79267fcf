// Package routes leads to the pods of other nodes: directly on a shared link where that works, and through VXLAN otherwise.
package routes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/node"
	"berth/internal/agent/network/clustercache"
)

// Protocol marks Berth's routes and routing rules. No other is ever changed.
const Protocol netlink.RouteProtocol = 190

// unroutedMetric leaves a CNI plugin its own route to the same range.
const unroutedMetric = 1000

// Layout is what the routes follow from.
type Layout struct {
	Self   clustercache.Peer
	Others []clustercache.Peer
	// AlwaysTunnel spares the probes on a link that is known to drop packets from addresses which it does not know.
	AlwaysTunnel bool
	// Choices are by the peer's range. They concern only a peer that is probed and can be reached directly.
	Choices map[netip.Prefix]Choice
	// Services, if valid, gets a route on a node without a default one, where a connection would fail before any rule saw it.
	Services netip.Prefix
	// Unrouted, if valid, is a range of which nothing may leave by the default route.
	Unrouted netip.Prefix
}

// IPNet is an IPv4 range as netlink takes it.
func IPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

// Choice is the way to a peer.
type Choice int

// With DirectWithStandby, only the peer's end of the tunnel is reached through that.
const (
	Direct Choice = iota
	DirectWithStandby
	Tunnel
)

// Way is how a peer is routed to.
type Way struct {
	clustercache.Peer
	CanBeDirect, Tunnelled bool
	// link is the one that leads to its address.
	link int
}

// findWays reports the peers that the machine has no route to.
func findWays(layout Layout) (ways []Way, err error) {
	for _, peer := range layout.Others {
		if !layout.Self.Range.IsValid() || !peer.Range.IsValid() || !peer.Address.IsGlobalUnicast() {
			continue
		}
		way := Way{Peer: peer}
		switch found, lookupErr := netlink.RouteGet(peer.Address.AsSlice()); {
		case lookupErr != nil || len(found) == 0:
			err = errors.Join(err, fmt.Errorf("no route to node %s at %s", peer.Name, peer.Address))
		case found[0].Type == unix.RTN_LOCAL:
			continue
		case found[0].Gw == nil && found[0].Via == nil && hasNeighbours(found[0].LinkIndex):
			way.link = found[0].LinkIndex
			way.CanBeDirect = !layout.AlwaysTunnel && peer.Paths != clustercache.TunnelOnly
		}
		way.Tunnelled = !way.CanBeDirect || layout.choice(peer) == Tunnel
		ways = append(ways, way)
	}
	return ways, err
}

func (l Layout) choice(peer clustercache.Peer) Choice {
	if peer.Paths == clustercache.NotProbed {
		return Direct
	}
	return l.Choices[peer.Range]
}

// Sync goes on past a peer that it cannot reach, and reports them all.
func Sync(layout Layout) ([]Way, error) {
	var wanted []netlink.Route
	if layout.Self.Range.IsValid() {
		// Packets for an address that no pod has must not leave by the default route.
		wanted = append(wanted, netlink.Route{Dst: IPNet(layout.Self.Range), Type: unix.RTN_UNREACHABLE})
	}
	if layout.Unrouted.IsValid() && layout.Unrouted != layout.Self.Range {
		wanted = append(wanted, netlink.Route{Dst: IPNet(layout.Unrouted), Type: unix.RTN_UNREACHABLE, Priority: unroutedMetric})
	}
	ways, err := findWays(layout)
	errs := []error{err}
	var far []Way
	for _, way := range ways {
		if !way.Tunnelled {
			wanted = append(wanted, netlink.Route{Dst: IPNet(way.Range), Gw: way.Address.AsSlice(), LinkIndex: way.link, Flags: unix.RTNH_F_ONLINK})
		}
		if way.Tunnelled || layout.choice(way.Peer) == DirectWithStandby {
			far = append(far, way)
		}
	}
	tunnelled, err := syncTunnel(layout.Self, far)
	wanted = append(wanted, tunnelled...)
	errs = append(errs, err)
	if anchor, err := netlink.LinkByName(anchorName); err == nil && layout.Services.IsValid() && node.Uplink() == nil {
		wanted = append(wanted, netlink.Route{Dst: IPNet(layout.Services), LinkIndex: anchor.Attrs().Index, Scope: netlink.SCOPE_LINK})
	}
	return ways, errors.Join(append(errs, replace(wanted))...)
}

// Tunnelled lists the ranges that the kernel routes through the tunnel now.
func Tunnelled() (ranges []netip.Prefix) {
	// Without the list, the probes find the way again.
	present, _ := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: Protocol}, netlink.RT_FILTER_PROTOCOL)
	tunnel := TunnelIndex()
	for _, route := range present {
		if pods, err := netip.ParsePrefix(route.Dst.String()); err == nil && route.LinkIndex == tunnel && route.Gw != nil {
			ranges = append(ranges, pods)
		}
	}
	return ranges
}

// OtherSources are the addresses, besides its Node's, from which this node's packets reach the peers.
func OtherSources(self clustercache.Peer, peers []clustercache.Peer) (sources []netip.Addr) {
	for _, peer := range peers {
		if !peer.Address.IsGlobalUnicast() || peer.Name == self.Name {
			continue
		}
		// Sync reports a peer without a route.
		ways, _ := netlink.RouteGet(peer.Address.AsSlice())
		for _, way := range ways {
			if source, valid := netip.AddrFromSlice(way.Src.To4()); valid && source != self.Address && !slices.Contains(sources, source) {
				sources = append(sources, source)
			}
		}
	}
	slices.SortFunc(sources, netip.Addr.Compare)
	return sources
}

// hasNeighbours is false for a VPN's link, which routes by destination and so would not know the pods' addresses.
func hasNeighbours(index int) bool {
	link, err := netlink.LinkByIndex(index)
	return err == nil && link.Attrs().RawFlags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) == 0
}

func replace(wanted []netlink.Route) error {
	present, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: Protocol}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return fmt.Errorf("listing the routes: %w", err)
	}
	ours, errs := map[string]netlink.Route{}, []error{}
	for _, route := range present {
		ours[route.Dst.String()] = route
	}
	for _, route := range wanted {
		old, exists := ours[route.Dst.String()]
		delete(ours, route.Dst.String())
		write := netlink.RouteAdd
		route.Protocol = Protocol
		if exists {
			write = netlink.RouteReplace
		}
		if exists && old.Gw.Equal(route.Gw) && (old.LinkIndex == route.LinkIndex || old.Type == unix.RTN_UNREACHABLE && route.Type == old.Type) {
			continue
		}
		if err := write(&route); errors.Is(err, unix.EEXIST) {
			errs = append(errs, fmt.Errorf("there is already a route to %s that Berth did not make; remove it, or choose another --cluster-cidr", route.Dst))
		} else if err != nil {
			errs = append(errs, fmt.Errorf("adding a route to %s: %w", route.Dst, err))
		}
	}
	for _, route := range ours {
		// The kernel's own flags, such as that the link is down, are not for a request.
		route.Flags = 0
		errs = append(errs, netlink.RouteDel(&route))
	}
	return errors.Join(errs...)
}

// Watch calls changed when a route comes or goes that does not lead to one of the node's own pods. It returns when ctx ends or it fails.
func Watch(ctx context.Context, ownRange func() netip.Prefix, changed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := make(chan netlink.RouteUpdate, 64)
	if err := netlink.RouteSubscribe(updates, ctx.Done()); err != nil {
		return fmt.Errorf("subscribing to the routes' changes: %w", err)
	}
	changed()
	for update := range updates {
		var to netip.Addr
		if update.Dst != nil {
			to, _ = netip.AddrFromSlice(update.Dst.IP.To4())
		}
		if own := ownRange(); update.Family == netlink.FAMILY_V4 && (!own.Contains(to) || to == own.Addr()) {
			changed()
		}
	}
	return errors.New("the kernel no longer reports the routes' changes")
}

// Remove takes away the routes and the links.
func Remove() error {
	errs := []error{replace(nil)}
	for _, name := range []string{TunnelName, anchorName} {
		errs = append(errs, RemoveLink(name))
	}
	return errors.Join(errs...)
}
