package host

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
)

// RequireIsolation ends the test unless no packet can leave the host and its nodes. It reads their links and routes,
// and sends nothing. Call it before any pod has a link.
func (h *Host) RequireIsolation() {
	h.T.Helper()
	machines := []*Host{h}
	gateways := []string{LANAddress}
	for _, node := range h.nodes {
		machines = append(machines, node.Host)
		gateways = append(gateways, node.IP)
	}
	for _, machine := range machines {
		if err := machine.InNetwork(func() error { return errors.Join(checkLinks(machines), checkRoutes(gateways)) }); err != nil {
			h.T.Fatalf("%s may have a way out: %v", machine.Name, err)
		}
	}
}

// checkLinks fails for a link of this thread's network that is up and does not end on one of the machines.
func checkLinks(machines []*Host) error {
	// The kernel numbers the namespace of a link's other end when it first lists the link.
	links, err := netlink.LinkList()
	if err != nil {
		return fmt.Errorf("listing links: %w", err)
	}
	const sameNamespace = -1
	inside := []int{sameNamespace}
	for _, machine := range machines {
		// The test's own host has no holder, and its init stands for it.
		id, err := netlink.GetNetNsIdByPid(cmp.Or(machine.holder, os.Getppid()))
		if err != nil {
			return fmt.Errorf("finding the network namespace of %s: %w", machine.Name, err)
		}
		inside = append(inside, id)
	}
	for _, link := range links {
		attributes := link.Attrs()
		if attributes.Flags&net.FlagUp == 0 || attributes.Flags&net.FlagLoopback != 0 {
			continue
		}
		if !slices.Contains([]string{"bridge", "veth", "vxlan"}, link.Type()) {
			return fmt.Errorf("link %s is of type %s", attributes.Name, link.Type())
		}
		if !slices.Contains(inside, attributes.NetNsID) {
			return fmt.Errorf("link %s ends in another network namespace", attributes.Name)
		}
	}
	return nil
}

// checkRoutes fails for a route of this thread's network through another gateway than those given.
func checkRoutes(gateways []string) error {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing routes: %w", err)
	}
	for _, route := range routes {
		if route.Gw != nil && !slices.Contains(gateways, route.Gw.String()) {
			return fmt.Errorf("the route to %s goes through %s", route.Dst, route.Gw)
		}
	}
	return nil
}
