// Package ingress does a node's part for Ingresses and for the Services' health checks. The helper serves both:
// this tells it the routes, and leads the node's ports to it.
package ingress

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/services"
	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
)

// Served is an Ingress that the controller has looked at, with the Secrets that it has found good. It is a stored format.
type Served struct {
	Ingress *networkingv1.Ingress `json:"ingress"`
	// Secrets are by name. One that could not be read is missing.
	Secrets map[string]Secret `json:"secrets,omitempty"`
}

// Secret is the part of one that an Ingress can use.
type Secret struct {
	Version string            `json:"version"`
	Data    map[string][]byte `json:"data"`
}

func isForBerth(ingress *networkingv1.Ingress) bool {
	state := networking.StateOf(ingress)
	return len(state.Hosts)+len(state.Problems) > 0
}

func keyOf(ingress *networkingv1.Ingress) names.Key {
	return names.Key{Namespace: ingress.Namespace, Name: ingress.Name}
}

// describe has the routes of the hosts that have been granted. The spec may be newer than that.
func (s Served) describe() *routing.Ingress {
	spec, state := ingressspec.Of(s.Ingress), networking.StateOf(s.Ingress)
	granted := sets.New(state.Hosts...)
	described := &routing.Ingress{
		Key:     keyOf(s.Ingress),
		Created: s.Ingress.CreationTimestamp.Time,
		Routes:  slices.DeleteFunc(spec.Routes, func(route routing.Route) bool { return !granted.Has(route.Host) }),
		Refused: len(spec.Refusals) > 0,
		Options: spec.Options,
	}
	if len(state.ACMEAccount) > 0 {
		described.ACMEAccount = state.ACMEAccount[0]
	}
	for _, entry := range spec.TLS {
		data := s.Secrets[entry.Secret].Data
		described.TLS = append(described.TLS, routing.TLS{Hosts: entry.Hosts, Certificate: data[v1.TLSCertKey], Key: data[v1.TLSPrivateKeyKey]})
	}
	if described.BasicAuth != nil {
		users, err := ingressspec.UsersIn(s.Secrets[spec.AuthSecret].Data)
		described.BasicAuth.Users = users
		described.Refused = described.Refused || err != nil
	}
	return described
}

// describeService has no ports for one that does not exist, or that neither an Ingress nor a health check needs.
func describeService(cache *clustercache.Cache, entry clustercache.Entry, routed bool, standalone netip.Prefix) *routing.Service {
	described := &routing.Service{Key: names.Key{Namespace: entry.Namespace, Name: entry.Name}}
	service := entry.Service
	if service == nil || service.Spec.Type == v1.ServiceTypeExternalName || !routed && service.Spec.HealthCheckNodePort == 0 {
		return described
	}
	for _, port := range service.Spec.Ports {
		if routed && port.Protocol == v1.ProtocolTCP {
			endpoints := services.Endpoints(cache, entry, port, standalone)
			described.Ports = append(described.Ports, routing.Port{Name: port.Name, Number: uint16(port.Port), Protocol: protocolOf(port), Endpoints: endpoints})
		}
	}
	if service.Spec.HealthCheckNodePort != 0 {
		described.HealthCheckPort = uint16(service.Spec.HealthCheckNodePort)
		described.LocalEndpoints = countLocal(entry.Slices, cache.Node())
	}
	return described
}

func protocolOf(port v1.ServicePort) routing.Protocol {
	switch ptr.Deref(port.AppProtocol, "") {
	case "kubernetes.io/h2c", "h2c", "grpc":
		return routing.H2C
	case "https", "HTTPS", "kubernetes.io/wss":
		return routing.HTTPS
	}
	return routing.HTTP
}

// countLocal leaves out a pod that terminates, so that a balancer moves on while the pod still serves.
func countLocal(all []*discoveryv1.EndpointSlice, node string) int {
	addresses := sets.New[string]()
	for _, slice := range all {
		for _, endpoint := range slice.Endpoints {
			if clustercache.Ready(endpoint) && !ptr.Deref(endpoint.Conditions.Terminating, false) && ptr.Deref(endpoint.NodeName, "") == node {
				addresses.Insert(endpoint.Addresses[0])
			}
		}
	}
	return len(addresses)
}
