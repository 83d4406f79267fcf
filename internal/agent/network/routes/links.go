package routes

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/clustercache"
)

// The VXLAN between the nodes.
const (
	TunnelName = "berth-vxlan"
	TunnelPort = 4789
	TunnelID   = 0xBE
)

// WireGuardName is the link that takes the place of both ways when the cluster encrypts.
const WireGuardName = "berth-wg"

const (
	// anchorName holds the address of the node's DNS server. It is a bridge without ports, as not every kernel has dummy links.
	anchorName = "berth-dns"

	vxlanOverhead = 50
	usualMTU      = 1500
)

// PodMTU leaves space for VXLAN even while no peer needs it, as one may join while a pod runs.
func PodMTU(nodeAddress netip.Addr) int { return UplinkMTU(nodeAddress) - vxlanOverhead }

// UplinkMTU is that of the link with the node's address, and at most Ethernet's.
func UplinkMTU(nodeAddress netip.Addr) int {
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_V4)
	for _, address := range addresses {
		if link, err := netlink.LinkByIndex(address.LinkIndex); err == nil && address.IP.Equal(nodeAddress.AsSlice()) && link.Attrs().Name != WireGuardName {
			return min(link.Attrs().MTU, usualMTU)
		}
	}
	return usualMTU
}

// RemoveLink deletes a link, if it is there.
func RemoveLink(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	// A link goes by itself with the namespace of its other end.
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing || errors.Is(err, unix.ENODEV) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("removing the link %s: %w", name, err)
	}
	return nil
}

// ensureLink makes a link anew unless the one of that name fits, and gives it an address.
func ensureLink(wanted netlink.Link, fits func(netlink.Link) bool, address netip.Addr) (netlink.Link, error) {
	name := wanted.Attrs().Name
	link, err := netlink.LinkByName(name)
	if err != nil || !fits(link) {
		err = errors.Join(RemoveLink(name), netlink.LinkAdd(wanted))
		if err == nil {
			link, err = netlink.LinkByName(name)
		}
	}
	if err == nil {
		err = netlink.AddrAdd(link, &netlink.Addr{IPNet: IPNet(netip.PrefixFrom(address, 32))})
	}
	if err == nil || errors.Is(err, unix.EEXIST) && link != nil {
		err = netlink.LinkSetUp(link)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up the link %s: %w", name, err)
	}
	return link, nil
}

// Anchor gives the node an address that only it and its pods can reach.
// With a valid range, the node also has its pods' Gateway, so that it answers probes while it has no pod.
func Anchor(address netip.Addr, own netip.Prefix) error {
	link, err := ensureLink(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: anchorName, TxQLen: -1}}, func(netlink.Link) bool { return true }, address)
	if err != nil || !own.IsValid() {
		return err
	}
	present, err := netlink.AddrList(link, netlink.FAMILY_V4)
	errs, hasGateway := []error{err}, false
	for _, entry := range present {
		if entry.IP.Equal(Gateway(own).AsSlice()) {
			hasGateway = true
		} else if !entry.IP.Equal(address.AsSlice()) {
			errs = append(errs, netlink.AddrDel(link, &entry))
		}
	}
	if !hasGateway {
		errs = append(errs, netlink.AddrAdd(link, &netlink.Addr{IPNet: IPNet(netip.PrefixFrom(Gateway(own), 32))}))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("giving the link %s the pods' gateway address: %w", anchorName, err)
	}
	return nil
}

// LocalName is the link that has the addresses of the local network, and the routes to what no pod or Service has of its ranges.
const LocalName = "berth-local"

// AnchorLocal gives the node the addresses of the local network, and keeps packets for its ranges from leaving by the default route.
// Without a default route, a connection to a Service would also fail before any rule saw it.
func AnchorLocal(dns netip.Addr, pods, services netip.Prefix) error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: LocalName, TxQLen: -1}}
	// One from before a change of the ranges is made anew, and its routes go with it.
	alias := fmt.Sprint(pods, " ", services)
	fits := func(link netlink.Link) bool { return link.Attrs().Alias == alias }
	link, err := ensureLink(bridge, fits, Gateway(pods))
	if err != nil {
		return err
	}
	errs := []error{netlink.AddrAdd(link, &netlink.Addr{IPNet: IPNet(netip.PrefixFrom(dns, 32))})}
	if !fits(link) {
		errs = append(errs, netlink.LinkSetAlias(link, alias))
	}
	for _, to := range []netip.Prefix{pods, services} {
		errs = append(errs, netlink.RouteAdd(&netlink.Route{Dst: IPNet(to), LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK}))
	}
	if err := errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, unix.EEXIST) })...); err != nil {
		return fmt.Errorf("giving the link %s its addresses and routes: %w", LocalName, err)
	}
	return nil
}

// RemoveLocal undoes AnchorLocal.
func RemoveLocal() error { return RemoveLink(LocalName) }

// TunnelEnd is the address of a node's end of the tunnel: the first of its range.
func TunnelEnd(pods netip.Prefix) netip.Addr { return pods.Addr() }

// Gateway is the address that a node has for its pods: the second of its range.
func Gateway(pods netip.Prefix) netip.Addr { return pods.Addr().Next() }

// TunnelIndex is that of the tunnel's link, or -1.
func TunnelIndex() int {
	link, err := netlink.LinkByName(TunnelName)
	if err != nil {
		return -1
	}
	return link.Attrs().Index
}

// tunnelMAC follows from a node's range, so nodes need to tell each other nothing more.
func tunnelMAC(peer clustercache.Peer) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, TunnelID}, peer.Range.Addr().AsSlice()...)
}

// syncTunnel returns the routes to the far peers.
func syncTunnel(self clustercache.Peer, far []Way) (routes []netlink.Route, err error) {
	if len(far) == 0 {
		return nil, RemoveLink(TunnelName)
	}
	wanted := &netlink.Vxlan{
		LinkAttrs: netlink.LinkAttrs{Name: TunnelName, HardwareAddr: tunnelMAC(self), MTU: PodMTU(self.Address), TxQLen: -1},
		VxlanId:   TunnelID,
		Port:      TunnelPort,
	}
	link, err := ensureLink(wanted, func(link netlink.Link) bool {
		return link.Attrs().HardwareAddr.String() == wanted.HardwareAddr.String() && link.Attrs().MTU == wanted.MTU
	}, TunnelEnd(self.Range))
	if err != nil {
		return nil, err
	}
	index := link.Attrs().Index
	var ends, destinations []netlink.Neigh
	for _, peer := range far {
		end := TunnelEnd(peer.Range).AsSlice()
		ends = append(ends, netlink.Neigh{LinkIndex: index, Family: unix.AF_INET, State: netlink.NUD_PERMANENT, IP: end, HardwareAddr: tunnelMAC(peer.Peer)})
		destinations = append(destinations, netlink.Neigh{
			LinkIndex:    index,
			Family:       unix.AF_BRIDGE,
			Flags:        netlink.NTF_SELF,
			State:        netlink.NUD_PERMANENT,
			IP:           peer.Address.AsSlice(),
			HardwareAddr: tunnelMAC(peer.Peer),
		})
		route := netlink.Route{Dst: IPNet(peer.Range), Gw: end, LinkIndex: index, Flags: unix.RTNH_F_ONLINK}
		if !peer.Tunnelled {
			route = netlink.Route{Dst: IPNet(netip.PrefixFrom(TunnelEnd(peer.Range), 32)), LinkIndex: index, Scope: netlink.SCOPE_LINK}
		}
		routes = append(routes, route)
	}
	return routes, errors.Join(syncNeighbours(index, unix.AF_INET, ends), syncNeighbours(index, unix.AF_BRIDGE, destinations))
}

func syncNeighbours(link, family int, wanted []netlink.Neigh) error {
	present, err := netlink.NeighList(link, family)
	errs, stale := []error{err}, map[string]netlink.Neigh{}
	for _, entry := range present {
		stale[entry.HardwareAddr.String()] = entry
	}
	for _, entry := range wanted {
		if old := stale[entry.HardwareAddr.String()]; !old.IP.Equal(entry.IP) {
			errs = append(errs, netlink.NeighSet(&entry))
		}
		delete(stale, entry.HardwareAddr.String())
	}
	for _, entry := range stale {
		errs = append(errs, netlink.NeighDel(&entry))
	}
	return errors.Join(errs...)
}
