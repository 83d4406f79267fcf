package wireguard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/routes"
)

const (
	// routeTable is apart from the main one, by which WireGuard's own packets reach the same addresses.
	routeTable = 51890
	// fallbackMetric is that of the routes that remain when the link goes.
	fallbackMetric = 1000
)

// The priorities of the routing rules. They come before those of VPNs such as Tailscale, over which the nodes may be connected.
const (
	forwardedPriority = 190 + iota
	clearPriority
	ownPriority
	podsPriority
)

// rules is pure. A sender with another of the machine's addresses, such as a floating one, is left alone.
func (p plan) rules() (rules []netlink.Rule) {
	add := func(priority int, change func(*netlink.Rule)) {
		rule := netlink.NewRule()
		rule.Priority, rule.Protocol, rule.Table = priority, uint8(routes.Protocol), routeTable
		change(rule)
		rules = append(rules, *rule)
	}
	add(podsPriority, func(r *netlink.Rule) { r.Dst = routes.IPNet(p.Pods) })
	add(forwardedPriority, func(r *netlink.Rule) { r.Src = routes.IPNet(p.Pods) })
	add(forwardedPriority, func(r *netlink.Rule) { r.Mark, r.Mask = steerMark, new(uint32(steerMark)) })
	for _, port := range p.clearPorts() {
		only := netlink.NewRulePortRange(port.number, port.number)
		add(clearPriority, func(r *netlink.Rule) { r.Table, r.Goto, r.IPProto, r.Dport = 0, podsPriority, int(port.protocol), only })
		add(clearPriority, func(r *netlink.Rule) { r.Table, r.Goto, r.IPProto, r.Sport = 0, podsPriority, int(port.protocol), only })
	}
	// A socket that is bound to no address has none at its first lookup.
	for _, sender := range []netip.Prefix{firewall.Only(netip.IPv4Unspecified()), p.ownAddress()} {
		for _, protocol := range encryptedProtocols() {
			add(ownPriority, func(r *netlink.Rule) { r.Src, r.IifName, r.IPProto = routes.IPNet(sender), "lo", int(protocol) })
		}
	}
	return rules
}

func ruleID(r netlink.Rule) string {
	return fmt.Sprint(r.Priority, r.Table, r.Goto, r.Src, r.Dst, r.IifName, r.Mark, r.IPProto, r.Sport, r.Dport)
}

// ownRules are by their ruleID.
func ownRules() (map[string]netlink.Rule, error) {
	present, err := netlink.RuleList(netlink.FAMILY_V4)
	if err != nil {
		return nil, fmt.Errorf("listing the routing rules: %w", err)
	}
	own := map[string]netlink.Rule{}
	for _, rule := range present {
		if rule.Protocol == uint8(routes.Protocol) && rule.Priority >= forwardedPriority && rule.Priority <= podsPriority {
			own[ruleID(rule)] = rule
		}
	}
	return own, nil
}

// syncRules adds before it removes.
func syncRules(wanted []netlink.Rule) error {
	stale, err := ownRules()
	if err != nil {
		return err
	}
	for _, rule := range wanted {
		if _, exists := stale[ruleID(rule)]; exists {
			delete(stale, ruleID(rule))
		} else if err := netlink.RuleAdd(&rule); err != nil {
			// The later ones would cut the node off without the exceptions before them.
			return fmt.Errorf("adding a routing rule: %w; WireGuard needs a kernel with IP_MULTIPLE_TABLES", err)
		}
	}
	var errs []error
	for _, rule := range stale {
		if err := netlink.RuleDel(&rule); err != nil {
			errs = append(errs, fmt.Errorf("removing a routing rule: %w", err))
		}
	}
	return errors.Join(errs...)
}

// routes is pure. Without a link, every other node is unreachable. source is the node's address, if the peers take it.
func (p plan) routes(link netlink.Link, source netip.Addr) (wanted []netlink.Route) {
	for _, to := range slices.Concat(p.ranges, p.addresses) {
		wanted = append(wanted, netlink.Route{Dst: routes.IPNet(to), Type: unix.RTN_UNREACHABLE, Priority: fallbackMetric})
	}
	if link == nil {
		return wanted
	}
	inside := func(to netip.Prefix, from netip.Addr) {
		wanted = append(wanted, netlink.Route{
			Dst: routes.IPNet(to), Type: unix.RTN_UNICAST, LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK, Src: from.AsSlice(),
		})
	}
	for _, to := range p.ranges {
		inside(to, routes.TunnelEnd(p.Self.Range))
	}
	for _, to := range p.addresses {
		inside(to, source)
	}
	// This only chooses the sender's address, for a Service whose pod is on another host's network.
	inside(p.Services, source)
	return wanted
}

func syncRoutes(wanted []netlink.Route) error {
	present, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: routes.Protocol, Table: routeTable}, netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE)
	if err != nil {
		return fmt.Errorf("listing the routes into WireGuard: %w", err)
	}
	id := func(route netlink.Route) string { return fmt.Sprint(route.Dst, route.Priority) }
	stale := map[string]netlink.Route{}
	for _, route := range present {
		stale[id(route)] = route
	}
	var errs []error
	for _, route := range wanted {
		old, exists := stale[id(route)]
		delete(stale, id(route))
		if exists && old.Type == route.Type && old.Src.Equal(route.Src) && (route.LinkIndex == 0 || old.LinkIndex == route.LinkIndex) {
			continue
		}
		route.Protocol, route.Table = routes.Protocol, routeTable
		if err := netlink.RouteReplace(&route); err != nil {
			errs = append(errs, fmt.Errorf("adding the route to %s: %w", route.Dst, err))
		}
	}
	for _, route := range stale {
		// The kernel's own flags are not for a request.
		route.Flags = 0
		if err := netlink.RouteDel(&route); err != nil {
			errs = append(errs, fmt.Errorf("removing the route to %s: %w", route.Dst, err))
		}
	}
	return errors.Join(errs...)
}
