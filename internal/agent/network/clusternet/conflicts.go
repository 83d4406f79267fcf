package clusternet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/serviceproxy"
	"berth/internal/api/heldports"
	"berth/internal/backoff"
)

// conflicts is the state of followConflicts.
type conflicts struct {
	*session
	// sockets are the listeners on any port number of a published Service, and told the conflicts that have been reported.
	sockets []listeners.Socket
	holders listeners.Holders
	told    sets.Set[string]
}

// followConflicts looks for programs of the machine on the ports of Services, for as long as any is published.
func (s *session) followConflicts(ctx context.Context) {
	state, complain := conflicts{session: s}, sync.Once{}
	for ctx.Err() == nil {
		cacheMoved := s.cache.Moved()
		published := s.cache.Services(serviceproxy.IsPublished)
		if err := state.look(published); err != nil {
			complain.Do(func() { s.Log.Warn("cannot tell whether the ports of Services are free", "error", err) })
		}
		// The loop ends with ctx.
		_ = backoff.Wait(ctx, listeners.PollEvery)
		if len(published) == 0 {
			select {
			case <-ctx.Done():
			case <-cacheMoved:
			}
		}
	}
}

func (c *conflicts) look(published []*v1.Service) (err error) {
	machine := serviceproxy.Machine{Node: c.Node, Balances: c.facts.Berth, IsOwn: ownAddresses()}
	if len(published) > 0 {
		machine.Sockets, err = listeners.List()
	}
	p, _ := c.now()
	held := heldports.Ports{}
	holders := listeners.Holders{}
	told := sets.New[string]()
	var sockets []listeners.Socket
	for _, service := range published {
		c.yieldToLocal(service, held, told)
		onItsPorts := machine.SocketsOn(service)
		if len(onItsPorts) == 0 {
			continue
		}
		sockets = append(sockets, onItsPorts...)
		key := clustercache.Key{Namespace: service.Namespace, Name: service.Name}
		for _, conflict := range machine.Conflicts(c.cache.Lookup(key)) {
			port := heldports.Key(int32(conflict.Socket.Address.Port()), conflict.Protocol)
			holder := holders.Describe(conflict.Socket, c.holders)
			// The control plane tells of these for all nodes at once.
			if address := conflict.Socket.Address.Addr(); conflict.Balanced && (address.IsUnspecified() || address == p.self.Address) {
				held[port] = holder
				continue
			}
			message := fmt.Sprintf("port %s is held by %s on node %s at %s, which gets its connections; stop that program, or choose another port",
				port, holder, c.Node, conflict.Socket.Address.Addr())
			if id := string(service.UID) + message; !told.Has(id) {
				told.Insert(id)
				c.tell(service, id, message)
			}
		}
	}
	if !slices.Equal(sockets, c.sockets) {
		c.rules.Relisten()
	}
	if before := c.heldPorts.Swap(new(held.String())); before == nil || *before != held.String() {
		c.reannotate.Notify()
	}
	c.sockets = sockets
	c.holders = holders
	c.told = told
	return err
}

// yieldToLocal reports the ports that a Service of the node's own manifests has.
func (c *conflicts) yieldToLocal(service *v1.Service, held heldports.Ports, told sets.Set[string]) {
	local := c.LocalPorts()
	for _, port := range service.Spec.Ports {
		if key := heldports.Key(port.Port, port.Protocol); local[key] != "" && service.Spec.Type == v1.ServiceTypeLoadBalancer {
			held[key] = local[key]
		}
		if key := heldports.Key(port.NodePort, port.Protocol); local[key] != "" {
			message := fmt.Sprintf("port %s is held by %s on node %s, which gets its connections; choose another port", key, local[key], c.Node)
			told.Insert(string(service.UID) + message)
			c.tell(service, string(service.UID)+message, message)
		}
	}
}

func (c *conflicts) tell(service *v1.Service, id, message string) {
	if !c.told.Has(id) {
		c.Log.Warn("a Service's port is in use", "service", service.Namespace+"/"+service.Name, "problem", message)
		c.Warn(service, "PortInUse", message)
	}
}

// ownAddresses asks the kernel only if it is asked itself.
func ownAddresses() func(netip.Addr) bool {
	list := sync.OnceValues(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_V4) })
	return func(address netip.Addr) bool {
		own, _ := list()
		return slices.ContainsFunc(own, func(a netlink.Addr) bool { return a.IP.Equal(address.AsSlice()) })
	}
}
