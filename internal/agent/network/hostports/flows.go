package hostports

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
)

// forgetFlows drops the UDP flows to ports that have changed. One that stays busy would otherwise keep its old way for ever.
func forgetFlows(changed []forwarding) error {
	filter := flowsTo{forwardings: slices.DeleteFunc(slices.Clone(changed), func(f forwarding) bool { return f.Protocol != v1.ProtocolUDP })}
	if len(filter.forwardings) == 0 {
		return nil
	}
	var err error
	filter.local, err = netlink.AddrList(nil, netlink.FAMILY_V4)
	if err == nil {
		_, err = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filter)
	}
	if err != nil {
		return fmt.Errorf("cannot clear the UDP flows to a host port: %w", err)
	}
	return nil
}

type flowsTo struct {
	forwardings []forwarding
	local       []netlink.Addr
}

// MatchConntrackFlow leaves alone a flow to the same port of another machine.
func (t flowsTo) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	to := flow.Forward
	toNode := to.DstIP.IsLoopback() || slices.ContainsFunc(t.local, func(address netlink.Addr) bool { return address.IP.Equal(to.DstIP) })
	return to.Protocol == unix.IPPROTO_UDP && toNode && slices.ContainsFunc(t.forwardings, func(f forwarding) bool {
		return f.From.Port() == to.DstPort && (f.From.Addr().IsUnspecified() || to.DstIP.Equal(f.From.Addr().AsSlice()))
	})
}
