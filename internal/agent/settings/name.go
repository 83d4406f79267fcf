package settings

import (
	"cmp"

	"berth/internal/agent/certificate"
	"berth/internal/agent/host/node"
)

// NodeName is the override, or else the name that the node has had: that of the credentials from join, or the stored one.
// Only a node that has neither takes the host name, which DHCP may change at any time.
func NodeName(override, root, kubeconfig string) (name string, fromHost bool, err error) {
	joined := ""
	if kubeconfig == "" || kubeconfig == certificate.Kubeconfig(root) {
		joined = certificate.NodeName(root)
	}
	known := cmp.Or(override, joined, node.KeptName(root))
	name, err = node.Name(known)
	return name, known == "", err
}
