package serviceproxy

import (
	"cmp"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/clustercache"
)

// onTheMachine holds for a frontend that may be a port of the node, on which a program of the machine can listen too.
func (e exposure) onTheMachine() bool { return e >= nodePort }

// heldBy leaves out the sockets on loopback, unless Services are served there.
func (f frontend) heldBy(sockets []listeners.Socket, loopback bool) (holders []listeners.Socket) {
	port := netip.AddrPortFrom(cmp.Or(f.address, netip.IPv4Unspecified()), f.port)
	for _, socket := range sockets {
		if socket.Overlaps(f.protocol, port) && (loopback || !socket.Address.Addr().IsLoopback()) {
			holders = append(holders, socket)
		}
	}
	return holders
}

// listensOnNode reports whether one of a Service's own pods, ready or not, has a port on this node's network.
func listensOnNode(entry clustercache.Entry, f frontend, node Node, isNode func(netip.Addr) bool) bool {
	for _, slice := range entry.Slices {
		for _, target := range slice.Ports {
			if ptr.Deref(target.Port, 0) != int32(f.port) || protocolOf(ptr.Deref(target.Protocol, "")) != f.protocol {
				continue
			}
			for _, e := range slice.Endpoints {
				if ptr.Deref(e.NodeName, "") == node.Name && slices.ContainsFunc(usable(e.Addresses...), isNode) {
					return true
				}
			}
		}
	}
	return false
}

// Conflict is a port of a Service on which a program of the machine listens.
type Conflict struct {
	Protocol v1.Protocol
	Socket   listeners.Socket
	// Balanced means that it is a load balancer's port on all of the node's addresses.
	Balanced bool
}

// Machine is the node, as far as conflicts go.
type Machine struct {
	Node    string
	Sockets []listeners.Socket
	// IsOwn tells this node's addresses from all others.
	IsOwn func(netip.Addr) bool
	// Balances means that every load balancer without a class is for the nodes, also one that has no address yet.
	Balances bool
	// Loopback is as in Node.
	Loopback bool
}

// SocketsOn goes by the numbers of a Service's ports alone. Without any, it has no conflict.
func (m Machine) SocketsOn(service *v1.Service) (sockets []listeners.Socket) {
	for _, socket := range m.Sockets {
		number := int32(socket.Address.Port())
		if slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return number == port.Port || number == port.NodePort }) {
			sockets = append(sockets, socket)
		}
	}
	return sockets
}

// IsPublished reports whether a Service may have a port on the nodes.
func IsPublished(service *v1.Service) bool {
	spec := &service.Spec
	return spec.Type == v1.ServiceTypeNodePort || spec.Type == v1.ServiceTypeLoadBalancer || len(spec.ExternalIPs) > 0
}

// Conflicts is pure.
func (m Machine) Conflicts(entry clustercache.Entry) (conflicts []Conflict) {
	if entry.Service == nil {
		return nil
	}
	spec := &entry.Service.Spec
	balanced := m.Balances && spec.Type == v1.ServiceTypeLoadBalancer && spec.LoadBalancerClass == nil
	for _, port := range spec.Ports {
		check := func(address netip.Addr, number int32, balanced bool) {
			f := frontend{address, protocolOf(port.Protocol), uint16(number)}
			if number == 0 || listensOnNode(entry, f, Node{Name: m.Node}, m.IsOwn) {
				return
			}
			for _, socket := range f.heldBy(m.Sockets, m.Loopback) {
				conflicts = append(conflicts, Conflict{cmp.Or(port.Protocol, v1.ProtocolTCP), socket, balanced})
			}
		}
		check(netip.Addr{}, port.NodePort, false)
		if balanced {
			check(netip.Addr{}, port.Port, true)
			continue
		}
		for _, address := range append(usable(spec.ExternalIPs...), ingressOf(entry.Service)...) {
			if m.IsOwn(address) {
				check(address, port.Port, false)
			}
		}
	}
	return conflicts
}
