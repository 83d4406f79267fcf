package serviceproxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/firewall"
)

// forgetFlows drops the UDP flows that the rules would now send elsewhere. A flow that stays busy would otherwise never end.
func (p *Proxy) forgetFlows() error {
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	filter := staleFlows{scope: p.node.Scope, routes: p.routes, local: sets.New[netip.Addr]()}
	for _, address := range addresses {
		if p.node.Loopback || !address.IP.IsLoopback() {
			filter.local.Insert(addressOf(address.IP))
		}
	}
	if err == nil {
		_, err = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filter)
	}
	if err != nil {
		return FlowError{fmt.Errorf("cannot clear stale UDP flows: %w", err)}
	}
	return nil
}

// FlowError means that the rules are in force all the same.
type FlowError struct{ error }

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip.To4())
	return address
}

type staleFlows struct {
	scope  Scope
	routes map[frontend]route
	local  sets.Set[netip.Addr]
}

// MatchConntrackFlow is pure. It leaves alone every flow that is neither to a frontend nor labelled as having been.
func (s staleFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	if flow.Forward.Protocol != unix.IPPROTO_UDP {
		return false
	}
	f := frontend{addressOf(flow.Forward.DstIP), unix.IPPROTO_UDP, flow.Forward.DstPort}
	to := f.address
	r, served := s.routes[f]
	if !served && s.local.Has(to) {
		f.address = netip.Addr{}
		r, served = s.routes[f]
	}
	held := s.local.Has(to) && (slices.Contains(r.held, to) || slices.Contains(r.held, netip.IPv4Unspecified()))
	if !served || held {
		return s.scope.hasSent(flow.Labels)
	}
	if firewall.LabelService.In(flow.Labels) && !s.scope.hasSent(flow.Labels) {
		return false
	}
	answerer := netip.AddrPortFrom(addressOf(flow.Reverse.SrcIP), flow.Reverse.SrcPort)
	return !slices.ContainsFunc(r.allEndpoints(), func(e endpoint) bool { return e.AddrPort == answerer })
}
