package ingress

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// client is who has sent a request, as far as that can be believed.
type client struct {
	address netip.Addr
	// peer is the other end of the connection. It differs from address behind a trusted proxy.
	peer   netip.Addr
	secure bool
}

func anyContains(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// clientOf reads X-Forwarded-For from its end, and stops at the first address that is not a trusted proxy's.
func clientOf(request *http.Request, trusted []netip.Prefix) client {
	// The server has made it from a socket's address.
	peer, _ := netip.ParseAddrPort(request.RemoteAddr)
	c := client{address: peer.Addr(), peer: peer.Addr(), secure: request.TLS != nil}
	if !anyContains(trusted, c.peer) {
		return c
	}
	if scheme := request.Header.Get("X-Forwarded-Proto"); scheme != "" {
		c.secure = strings.EqualFold(scheme, "https")
	}
	for _, hop := range slices.Backward(strings.Split(strings.Join(request.Header["X-Forwarded-For"], ","), ",")) {
		address, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || address.Zone() != "" {
			break
		}
		c.address = address.Unmap()
		if !anyContains(trusted, c.address) {
			break
		}
	}
	return c
}

// isForwardingHeader takes a canonical name. Servers in the manner of CGI read an underscore as a hyphen, and Proxy as HTTP_PROXY.
func isForwardingHeader(name string) bool {
	if strings.Contains(name, "_") {
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	switch name {
	case "Forwarded", "X-Forwarded", "X-Real-Ip", "X-Scheme", "X-Original-Forwarded-For", "X-Original-Url", "X-Rewrite-Url", "Proxy":
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-")
}

// describeIn replaces all that the request says about its way.
func (c client) describeIn(header http.Header, host string) {
	for name := range header {
		if isForwardingHeader(name) {
			delete(header, name)
		}
	}
	scheme, port := "http", "80"
	if c.secure {
		scheme, port = "https", "443"
	}
	values := []string{c.address.String(), host, scheme, port}
	header["X-Forwarded-For"] = values[0:1:1]
	header["X-Real-Ip"] = values[0:1:1]
	header["X-Forwarded-Host"] = values[1:2:2]
	header["X-Forwarded-Proto"] = values[2:3:3]
	header["X-Forwarded-Port"] = values[3:4:4]
}
