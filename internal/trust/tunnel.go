package trust

// TunnelPath is on an agent's port. A POST to TunnelPath/NAMESPACE/POD that upgrades to TunnelProtocol
// becomes a TCP connection to the pod, at the IP:PORT in the query parameter TunnelAddress.
const TunnelPath = "/berth/v1/tunnel"

// TunnelProtocol is in the Upgrade header of the request and of every answer, also of a refusal.
const TunnelProtocol = "berth-tcp"

// TunnelAddress must have one of the pod's own IPs.
const TunnelAddress = "address"
