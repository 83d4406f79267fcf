package trust

import "net/netip"

// RangesPath answers a node's GET with Ranges as JSON.
const RangesPath = "/berth/v1/ranges"

// Ranges are those from which the control plane gives out addresses.
type Ranges struct {
	Pods     netip.Prefix `json:"pods"`
	Services netip.Prefix `json:"services"`
}
