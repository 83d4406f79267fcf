package podspec

import (
	"net/netip"

	v1 "k8s.io/api/core/v1"
)

// PortsOverlap reports whether two host ports cannot be held on one node.
func PortsOverlap(a, b v1.ContainerPort) bool {
	everywhere := func(ip string) bool {
		address, err := netip.ParseAddr(ip)
		return err != nil || address.IsUnspecified()
	}
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everywhere(a.HostIP) || everywhere(b.HostIP))
}
