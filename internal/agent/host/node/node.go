// Package node finds out about the machine, and locks it for one agent.
package node

import (
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
)

// Uplink is the link of the IPv4 default route, or nil.
func Uplink() netlink.Link {
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_DST)
	if err != nil || len(routes) == 0 {
		return nil
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return nil
	}
	return link
}

// address is that of the uplink. Offline it is any other address that is not on a container bridge, or else loopback.
func address() netip.Addr {
	addresses, _ := netlink.AddrList(Uplink(), netlink.FAMILY_V4)
	for _, address := range addresses {
		ip, _ := netip.AddrFromSlice(address.IP.To4())
		ones, bits := address.Mask.Size()
		// The node's end of a pod's link has the pods' gateway address.
		if podLink := strings.HasPrefix(address.Label, "veth") && ones == bits; ip.IsGlobalUnicast() && !podLink && !isContainerBridge(address.Label) {
			return ip
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func isContainerBridge(link string) bool {
	return strings.HasPrefix(link, "berth") || link == "docker0" || link == "cni0"
}
