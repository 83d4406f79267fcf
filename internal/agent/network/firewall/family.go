package firewall

import "net/netip"

// Family is an address family.
type Family int

// AnyFamily is that of a rule which names no address.
const (
	AnyFamily Family = iota
	IPv4
	IPv6
	// Bridge is that of a table for the frames on bridges. The addresses in its sets are IPv4.
	Bridge
)

// String is nftables' word.
func (f Family) String() string {
	return [...]string{AnyFamily: "inet", IPv4: "ip", IPv6: "ip6", Bridge: "bridge"}[f]
}

// FamilyOf is AnyFamily for an address that is not valid.
func FamilyOf(address netip.Addr) Family {
	switch {
	case address.Is4():
		return IPv4
	case address.Is6():
		return IPv6
	}
	return AnyFamily
}

// Loopback is the range of a machine's own addresses.
func (f Family) Loopback() netip.Prefix {
	if f == IPv6 {
		return Only(netip.IPv6Loopback())
	}
	return netip.MustParsePrefix("127.0.0.0/8")
}

// Only is the prefix of one address.
func Only(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
