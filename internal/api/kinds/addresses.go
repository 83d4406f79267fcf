package kinds

import (
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// ip refuses forms such as 010.0.0.1, which programs read in different ways.
func (c *checker) ip(at *field.Path, text string) {
	c.Add(validation.IsValidIPForLegacyField(at, text, true, nil)...)
}

func (c *checker) cidr(at *field.Path, text string) {
	if _, err := netip.ParsePrefix(text); err != nil {
		apifield.Invalid(c, at, text, "must be a range without leading zeros, such as 10.9.8.0/24")
	}
}

// routableIP keeps a Service from leading to what only its node should reach, such as loopback.
func (c *checker) routableIP(at *field.Path, text string) {
	c.ip(at, text)
	address, _ := netip.ParseAddr(text)
	special := address.IsUnspecified() || address.IsLoopback() || address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast()
	apifield.InvalidIf(c, special, at, text, "may not be an unspecified, loopback or link-local address")
}

// onePerFamily checks a list of addresses or ranges that holds at most one of IPv4 and one of IPv6.
func (c *checker) onePerFamily(at *field.Path, texts []string, check func(*field.Path, string)) {
	for i, text := range texts {
		check(at.Index(i), text)
	}
	tooMany := len(texts) > 2 || len(texts) == 2 && familyOf(texts[0]) == familyOf(texts[1])
	apifield.InvalidIf(c, tooMany, at, strings.Join(texts, ","), "may hold at most one of IPv4 and one of IPv6")
}

func familyOf(address string) v1.IPFamily {
	if strings.Contains(address, ":") {
		return v1.IPv6Protocol
	}
	return v1.IPv4Protocol
}

// protocols checks the fields that the ports of Services, Endpoints and EndpointSlices share.
func (c *checker) protocols(at *field.Path, protocol v1.Protocol, application *string) {
	apifield.OneOf(c, at.Child("protocol"), protocol, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)
	if application != nil {
		c.Named(at.Child("appProtocol"), *application, content.IsLabelKey)
	}
}
