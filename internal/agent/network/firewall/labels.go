package firewall

// Label is one of a connection's 128 labels. Berth remembers by these and not by a mark: VPNs, CNI plugins and kube-proxy have
// shared out the marks' bits among them, and wg-quick copies whole marks between packets and connections.
type Label uint8

const (
	// LabelService says that Berth has sent the connection to a Service's endpoint.
	LabelService Label = 110
	// LabelMasquerade says that its replies must come back through this node.
	LabelMasquerade Label = 111
	// LabelUnpublished says that it is for an address which only the cluster may use.
	LabelUnpublished Label = 112
	// LabelNode says that another node or the control plane has made it to one of the agent's own ports.
	LabelNode Label = 113
	// LabelLocal goes with LabelService if the Service is one of the node's own manifests.
	LabelLocal Label = 114
	// LabelEncrypted says that its packets for another node's address go through WireGuard.
	LabelEncrypted Label = 115
)

const labelBytes = 16

// Bits is the label as the kernel of a little-endian machine keeps it.
func (l Label) Bits() []byte {
	bits := make([]byte, labelBytes)
	bits[l/8] = 1 << (l % 8)
	return bits
}

// In reports whether a flow's labels have this one.
func (l Label) In(labels []byte) bool {
	return len(labels) == labelBytes && labels[l/8]&(1<<(l%8)) != 0
}
