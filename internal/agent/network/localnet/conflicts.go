package localnet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/serviceproxy"
	"berth/internal/api/heldports"
	"berth/internal/controller/cache"
)

// followConflicts looks for programs of the machine on the ports of Services, for as long as any is published.
func (n *Network) followConflicts(ctx context.Context) {
	var known []listeners.Socket
	var holders listeners.Holders
	for ctx.Err() == nil {
		cacheMoved := n.cache.Moved()
		published := n.cache.Services(serviceproxy.IsPublished)
		var sockets []listeners.Socket
		sockets, holders = n.lookForConflicts(published, holders)
		if !slices.Equal(sockets, known) {
			known = sockets
			n.rules.Relisten()
		}
		var again <-chan time.Time
		if len(sockets) > 0 {
			again = time.After(listeners.PollEvery)
		} else if len(published) > 0 {
			again = time.After(listeners.LookForNewEvery)
		}
		select {
		case <-ctx.Done():
		case <-cacheMoved:
		case <-again:
		}
	}
}

// lookForConflicts returns the sockets on any port number of the Services, and the holders of those that conflict.
func (n *Network) lookForConflicts(published []*v1.Service, earlier listeners.Holders) (sockets []listeners.Socket, holders listeners.Holders) {
	own := n.Address()
	machine := serviceproxy.Machine{Node: n.Node, Balances: true, Loopback: true, IsOwn: func(address netip.Addr) bool { return address == own }}
	// After a failure, the rules leave a program its connections from outside all the same.
	if slices.ContainsFunc(published, hasUDP) {
		machine.Sockets, _ = listeners.List()
	} else if len(published) > 0 {
		machine.Sockets, _ = listeners.ListTCP()
	}
	holders = listeners.Holders{}
	conflicts := map[clustercache.Key]string{}
	for _, service := range published {
		sockets = append(sockets, machine.SocketsOn(service)...)
		key := cache.KeyOf(service)
		for _, conflict := range machine.Conflicts(n.cache.Lookup(key)) {
			port := heldports.Key(int32(conflict.Socket.Address.Port()), conflict.Protocol)
			conflicts[key] = fmt.Sprintf("port %s is held by %s at %s, which gets its connections; stop that program, or choose another port",
				port, holders.Describe(conflict.Socket, earlier), conflict.Socket.Address.Addr())
		}
	}
	n.conflicts.Store(&conflicts)
	return sockets, holders
}

func hasUDP(service *v1.Service) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return port.Protocol == v1.ProtocolUDP })
}

// Conflict says which program of the machine holds a port of a Service, or is "".
func (n *Network) Conflict(service clustercache.Key) string {
	return ptr.Deref(n.conflicts.Load(), nil)[service]
}

// Ports are those that the Services have on the machine's addresses.
func (n *Network) Ports() heldports.Ports {
	ports := heldports.Ports{}
	for _, service := range n.cache.Services(serviceproxy.IsPublished) {
		holder := "the local Service " + cache.KeyOf(service).String()
		for _, port := range service.Spec.Ports {
			if port.NodePort != 0 {
				ports[heldports.Key(port.NodePort, port.Protocol)] = holder
			}
			if len(service.Status.LoadBalancer.Ingress) > 0 {
				ports[heldports.Key(port.Port, port.Protocol)] = holder
			}
		}
	}
	return ports
}
