package ingress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/listeners"
	"berth/internal/api/networking"
	"berth/internal/helper/names"
)

// lookForHolders says what has the Ingress's ports. It needs the mutex.
func (p *Ports) lookForHolders(sockets []listeners.Socket, earlier listeners.Holders) (state networking.NodeState, holders listeners.Holders) {
	holders = listeners.Holders{}
	var problems []string
	for _, port := range []uint16{httpPort, httpsPort} {
		holder := cmp.Or(p.serviceOn(names.Local, port), p.serviceOn(names.Cluster, port))
		if holder == "" && p.IsHostPort(port) {
			holder = "a pod's host port"
		}
		everywhere := holder != ""
		for _, socket := range listeningOn(sockets, port) {
			switch address := socket.Address.Addr(); {
			case address.IsUnspecified():
				holder, everywhere = holders.Describe(socket, earlier), true
			case !address.IsLoopback() && holder == "":
				holder = holders.Describe(socket, earlier) + " at " + address.String()
			}
		}
		state.Serves = state.Serves || !everywhere
		if holder != "" {
			problems = append(problems, fmt.Sprintf("port %d is held by %s", port, holder))
		}
	}
	if len(problems) > 0 {
		state.Problem = strings.Join(problems, ", and ") + ", which gets its connections; the Ingress takes a port as soon as it is free"
	}
	return state, holders
}

// serviceOn names a LoadBalancer that has a port of the node, or is "".
func (p *Ports) serviceOn(view names.View, port uint16) string {
	if p.caches[view] == nil {
		return ""
	}
	holding := p.caches[view].Services(func(service *v1.Service) bool {
		hasPort := func(own v1.ServicePort) bool { return own.Protocol == v1.ProtocolTCP && own.Port == int32(port) }
		return service.Spec.LoadBalancerClass == nil && len(service.Status.LoadBalancer.Ingress) > 0 && slices.ContainsFunc(service.Spec.Ports, hasPort)
	})
	if len(holding) == 0 {
		return ""
	}
	return "the Service " + holding[0].Namespace + "/" + holding[0].Name
}
