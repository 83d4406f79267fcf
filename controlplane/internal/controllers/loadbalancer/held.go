package loadbalancer

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/heldports"
)

// machine is a node on which programs hold ports that load balancers ask for. Its agent leaves them their connections.
type machine struct {
	name, address string
	held          heldports.Ports
}

func machinesOf(nodes []*v1.Node) (machines []machine) {
	for _, node := range nodes {
		if held := heldports.Of(node); len(held) > 0 && addressOf(node) != "" {
			machines = append(machines, machine{node.Name, addressOf(node), held})
		}
	}
	return machines
}

// yield takes the nodes that can serve none of a Service's ports out of its addresses, and names a holder if there is any.
// A node with some ports free stays, so that a program which comes later disturbs only the port that it takes.
func yield(service *v1.Service, ingress []v1.LoadBalancerIngress, machines []machine) (left []v1.LoadBalancerIngress, message string) {
	left, clashing := slices.Clone(ingress), 0
	for _, m := range machines {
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
			clashing++
		}
		if held == len(service.Spec.Ports) {
			left = slices.DeleteFunc(left, func(i v1.LoadBalancerIngress) bool { return i.IP == m.address })
		}
	}
	if clashing > 1 {
		message += fmt.Sprintf(", and ports are held on %d more node(s)", clashing-1)
	}
	if clashing > 0 {
		message += "; stop that program, or choose another port"
	}
	return left, message
}
