package podnet

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
)

// Local is the network of the workloads in the node's own manifests. Their pods have routed links, with or without a cluster.
type Local struct {
	Pods netip.Prefix
	// DNS is the address of their name server.
	DNS netip.Addr
}

// SetLocal has later pods of those workloads join that network, unless there is a CNI configuration. Check sets the rules for it.
func (n *Network) SetLocal(local Local) { n.local.Store(&local) }

func (n *Network) localNetwork() Local { return ptr.Deref(n.local.Load(), Local{}) }

// localConfig returns the network that a pod joins if it is of such a workload, and otherwise the usual one.
func (n *Network) localConfig(pod *v1.Pod, mapPorts bool) (config, error) {
	if local := n.localNetwork(); desired.SourceOf(pod) == desired.SourceLocal && local.Pods.IsValid() && n.BuiltIn() {
		return config{routed: &Cluster{Own: local.Pods, MTU: n.bridge.mtu()}, local: true}, nil
	}
	return n.loadConfig(mapPorts)
}

// openLoopback lets the node's loopback reach the pods on a link, as the ports of local Services are served there too.
// The rules that keep those pods from the node's own loopback services must be in force.
func openLoopback(link string) error {
	err := os.WriteFile("/proc/sys/net/ipv4/conf/"+link+"/route_localnet", []byte("1"), 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("letting the node's loopback reach the pod: %w", err)
	}
	return nil
}

// OpenLoopback does that for a pod that a local Service has come to select.
func (n *Network) OpenLoopback(uid types.UID) error {
	r, _, _ := n.file(uid).Load()
	switch {
	case r.Range.IsValid():
		return openLoopback(linkName(uid))
	case n.options.PodCIDR.Contains(r.address()):
		return openLoopback(BridgeName)
	}
	return nil
}
