package policyrules

import (
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/agent/network/firewall"
)

// rangesOf covers an IPv4 block but for its exceptions. A block that cannot be read covers nothing.
func rangesOf(block *networkingv1.IPBlock) []netip.Prefix {
	whole, err := netip.ParsePrefix(block.CIDR)
	if err != nil || !whole.Addr().Is4() {
		return nil
	}
	var exceptions []netip.Prefix
	for _, text := range block.Except {
		exception, err := netip.ParsePrefix(text)
		if err != nil {
			return nil
		}
		exceptions = append(exceptions, exception)
	}
	return subtract(whole.Masked(), exceptions)
}

// subtract halves a range until each part is wholly within an exception or outside all.
func subtract(whole netip.Prefix, exceptions []netip.Prefix) []netip.Prefix {
	var within []netip.Prefix
	for _, exception := range exceptions {
		if !exception.Overlaps(whole) {
			continue
		}
		if exception.Bits() <= whole.Bits() {
			return nil
		}
		within = append(within, exception)
	}
	if len(within) == 0 {
		return []netip.Prefix{whole}
	}
	upper := whole.Addr().As4()
	upper[whole.Bits()/8] |= 0x80 >> (whole.Bits() % 8)
	return slices.Concat(
		subtract(netip.PrefixFrom(whole.Addr(), whole.Bits()+1), within),
		subtract(netip.PrefixFrom(netip.AddrFrom4(upper), whole.Bits()+1), within))
}

// tunnelEndsFor lists the further ranges that admit the same nodes by any path, as two nodes choose theirs by themselves.
func tunnelEndsFor(ranges []netip.Prefix, nodes []OtherNode) (ends []netip.Prefix) {
	for _, node := range nodes {
		if containsAny(ranges, node.Address) && !containsAny(ranges, node.TunnelEnd) {
			ends = append(ends, firewall.Only(node.TunnelEnd))
		}
	}
	return ends
}

func containsAny(ranges []netip.Prefix, addresses ...netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return slices.ContainsFunc(addresses, prefix.Contains) })
}
