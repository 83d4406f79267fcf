package loadbalancer

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/heldports"
)

// nodeWithHeldPorts is a node on which programs hold ports that load balancers ask for. Its agent leaves them their connections.
type nodeWithHeldPorts struct {
	name, address string
	held          heldports.Ports
}

func heldPortsOf(nodes []*v1.Node) (heldPorts []nodeWithHeldPorts) {
	for _, node := range nodes {
		if held := heldports.Of(node); len(held) > 0 && addressOf(node) != "" {
			heldPorts = append(heldPorts, nodeWithHeldPorts{node.Name, addressOf(node), held})
		}
	}
	return heldPorts
}

// withoutConflictingNodes takes the nodes that can serve none of a Service's ports out of its addresses, and names a holder if there is any.
// A node with some ports free stays, so that a program which comes later disturbs only the port that it takes.
func withoutConflictingNodes(service *v1.Service, ingress []v1.LoadBalancerIngress, heldPorts []nodeWithHeldPorts) (left []v1.LoadBalancerIngress, message string) {
	left = slices.Clone(ingress)
	conflicting := 0
	for _, m := range heldPorts {
		held := 0
		for _, p := range service.Spec.Ports {
			key := heldports.Key(p.Port, p.Protocol)
			if m.held[key] == "" {
				continue
			}
			held++
			if message == "" {
				message = fmt.Sprintf("port %s is held by %.100s on node %s", key, m.held[key], m.name)
			}
		}
		if held > 0 {
			conflicting++
		}
		if held == len(service.Spec.Ports) {
			left = slices.DeleteFunc(left, func(i v1.LoadBalancerIngress) bool { return i.IP == m.address })
		}
	}
	if conflicting > 1 {
		message += fmt.Sprintf(", and ports are held on %d more node(s)", conflicting-1)
	}
	if conflicting > 0 {
		message += "; stop that program, or choose another port"
	}
	return left, message
}
