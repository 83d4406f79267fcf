package hostports

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// HasTCP reports whether a pod has a port on all of the node's addresses.
func (f Folder) HasTCP(port uint16) bool {
	// A folder that cannot be read has none.
	all, _ := f.read("")
	return slices.ContainsFunc(all, func(one forwarding) bool {
		return one.Protocol == v1.ProtocolTCP && one.From.Port() == port && one.From.Addr().IsUnspecified()
	})
}
