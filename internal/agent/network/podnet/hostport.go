package podnet

// IsHostPort reports whether a pod has a TCP port on all of the node's addresses.
func (n *Network) IsHostPort(port uint16) bool { return n.ports.HasTCP(port) }
