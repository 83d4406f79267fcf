package trust

import "net/netip"

// RangesPath answers a node's GET with a Network as JSON.
const RangesPath = "/berth/v1/ranges"

// WireGuardHeader is on the requests of an agent that heeds Network.WireGuard.
const WireGuardHeader = "Berth-Heeds-Wireguard"

// Network is what a node must know of the cluster's. It only gains fields, as two releases meet at an upgrade.
type Network struct {
	Ranges
	// WireGuard has the nodes encrypt the traffic between them, but for that to ServerPort, on which the server listens.
	WireGuard  bool   `json:"wireGuard,omitempty"`
	ServerPort uint16 `json:"serverPort,omitempty"`
	// Caller is the address from which the request came: behind NAT, the node's public one.
	Caller netip.Addr `json:"caller,omitzero"`
}

// Ranges are those from which the control plane gives out addresses.
type Ranges struct {
	Pods     netip.Prefix `json:"pods"`
	Services netip.Prefix `json:"services"`
}
