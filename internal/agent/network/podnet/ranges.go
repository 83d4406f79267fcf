package podnet

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
)

// outOfRange reports whether a pod has an address of a range that the node has since lost.
func (n *Network) outOfRange(r record) bool {
	if r.Local {
		return n.localNetwork().Pods.IsValid() && r.Range != n.localNetwork().Pods
	}
	cluster := n.cluster.Load()
	return r.Range.IsValid() && cluster != nil && cluster.Own.IsValid() && r.Range != cluster.Own
}

// hostLocalSubnets is pure. It reads a list's name and the IPv4 subnets from which host-local gives addresses.
// Other IPAM plugins agree on addresses across the nodes, and need not keep to a node's range.
func hostLocalSubnets(list []byte) (name string, subnets []netip.Prefix) {
	type addressRange struct{ Subnet string }
	var config struct {
		Name    string
		Plugins []struct {
			IPAM struct {
				addressRange
				Type   string
				Ranges [][]addressRange
			}
		}
	}
	if json.Unmarshal(list, &config) != nil {
		return "", nil
	}
	for _, plugin := range config.Plugins {
		for _, r := range append(slices.Concat(plugin.IPAM.Ranges...), plugin.IPAM.addressRange) {
			subnet, err := netip.ParsePrefix(r.Subnet)
			if err == nil && subnet.Addr().Is4() && plugin.IPAM.Type == "host-local" {
				subnets = append(subnets, subnet)
			}
		}
	}
	return config.Name, subnets
}

// rangeProblem is for a pod to whose address no other node has a route from Berth.
func (n *Network) rangeProblem(r record) Problem {
	cluster, address := n.cluster.Load(), r.address()
	if cluster == nil || !cluster.Own.IsValid() || !address.IsValid() || cluster.Own.Contains(address) {
		return Problem{}
	}
	name, subnets := hostLocalSubnets(r.Config)
	if name == builtInName || len(subnets) == 0 {
		return Problem{}
	}
	return Problem{
		Reason:  ReasonAddressOutOfRange,
		Message: fmt.Sprintf("the CNI network %s gave the pod the address %s, outside the node's range %s, so other nodes may not reach it", name, address, cluster.Own),
		Remedy:  "give that network the node's range or remove it from " + n.options.ConfDir + ", and then replace the pod",
	}
}
