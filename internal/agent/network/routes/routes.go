// Package routes leads to the pods of other nodes: directly on a shared link, and through VXLAN otherwise.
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

// protocol marks Berth's routes. No other is ever changed.
const protocol netlink.RouteProtocol = 190

// Layout is what the routes follow from.
type Layout struct {
	Self   clustercache.Peer
	Others []clustercache.Peer
	// AlwaysTunnel is for a link that drops packets from addresses which it does not know.
	AlwaysTunnel bool
	// Services, if valid, gets a route on a node without a default one, where a connection would fail before any rule saw it.
	Services netip.Prefix
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

// Sync goes on past a peer that it cannot reach, and reports them all.
func Sync(layout Layout) error {
	var wanted []netlink.Route
	var errs []error
	if layout.Self.Range.IsValid() {
		// Packets for an address that no pod has must not leave by the default route.
		wanted = append(wanted, netlink.Route{Dst: ipNet(layout.Self.Range), Type: unix.RTN_UNREACHABLE})
	}
	var far []clustercache.Peer
	for _, peer := range layout.Others {
		if !layout.Self.Range.IsValid() || !peer.Range.IsValid() || !peer.Address.IsGlobalUnicast() {
			continue
		}
		switch ways, err := netlink.RouteGet(peer.Address.AsSlice()); {
		case err != nil || len(ways) == 0:
			errs = append(errs, fmt.Errorf("no route to node %s at %s", peer.Name, peer.Address))
		case ways[0].Type == unix.RTN_LOCAL:
		case ways[0].Gw == nil && ways[0].Via == nil && !layout.AlwaysTunnel && hasNeighbours(ways[0].LinkIndex):
			wanted = append(wanted, netlink.Route{
				Dst:       ipNet(peer.Range),
				Gw:        peer.Address.AsSlice(),
				LinkIndex: ways[0].LinkIndex,
				Flags:     unix.RTNH_F_ONLINK,
			})
		default:
			far = append(far, peer)
		}
	}
	tunnelled, err := syncTunnel(layout.Self, far)
	wanted = append(wanted, tunnelled...)
	errs = append(errs, err)
	if anchor, err := netlink.LinkByName(anchorName); err == nil && layout.Services.IsValid() && node.Uplink() == nil {
		wanted = append(wanted, netlink.Route{Dst: ipNet(layout.Services), LinkIndex: anchor.Attrs().Index, Scope: netlink.SCOPE_LINK})
	}
	return errors.Join(append(errs, replace(wanted))...)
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
	present, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: protocol}, netlink.RT_FILTER_PROTOCOL)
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
		route.Protocol = protocol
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
