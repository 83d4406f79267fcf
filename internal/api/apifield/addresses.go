package apifield

import (
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// IP refuses forms such as 010.0.0.1, which programs read in different ways.
func (c *Checker) IP(at *field.Path, text string) {
	c.Add(validation.IsValidIPForLegacyField(at, text, true, nil)...)
}

// CIDR checks a range of addresses.
func (c *Checker) CIDR(at *field.Path, text string) {
	if _, err := netip.ParsePrefix(text); err != nil {
		Invalid(c, at, text, "must be a range without leading zeros, such as 10.9.8.0/24")
	}
}

// RoutableIP keeps a Service from leading to what only its node should reach, such as loopback.
func (c *Checker) RoutableIP(at *field.Path, text string) {
	c.IP(at, text)
	address, _ := netip.ParseAddr(text)
	special := address.IsUnspecified() || address.IsLoopback() || address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast()
	InvalidIf(c, special, at, text, "may not be an unspecified, loopback or link-local address")
}

// OnePerFamily checks a list of addresses or ranges that holds at most one of IPv4 and one of IPv6.
func (c *Checker) OnePerFamily(at *field.Path, texts []string, check func(*field.Path, string)) {
	for i, text := range texts {
		check(at.Index(i), text)
	}
	tooMany := len(texts) > 2 || len(texts) == 2 && IPFamily(texts[0]) == IPFamily(texts[1])
	InvalidIf(c, tooMany, at, strings.Join(texts, ","), "may hold at most one of IPv4 and one of IPv6")
}

// IPFamily returns the family of an address or a range.
func IPFamily(address string) v1.IPFamily {
	if strings.Contains(address, ":") {
		return v1.IPv6Protocol
	}
	return v1.IPv4Protocol
}

// PortProtocols checks the fields that the ports of Services, Endpoints and EndpointSlices share.
func (c *Checker) PortProtocols(at *field.Path, protocol v1.Protocol, application *string) {
	OneOf(c, at.Child("protocol"), protocol, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)
	if application != nil {
		c.Named(at.Child("appProtocol"), *application, content.IsLabelKey)
	}
}
