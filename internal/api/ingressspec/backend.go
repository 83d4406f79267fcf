package ingressspec

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/helper/routing"
)

// BackendProblem says why a route cannot lead to its Service, which is nil if it does not exist. It is "" if it can.
func BackendProblem(route routing.Route, service *v1.Service) string {
	isMeant := func(port v1.ServicePort) bool {
		return cmp.Or(port.Protocol, v1.ProtocolTCP) == v1.ProtocolTCP && routing.Port{Name: port.Name, Number: uint16(port.Port)}.IsNamedBy(route.Port)
	}
	switch {
	case route.Service == "":
		return "a backend is a resource, and Berth leads only to Services"
	case service == nil:
		return "the Service " + route.Service + " does not exist"
	case service.Spec.Type == v1.ServiceTypeExternalName:
		return "the Service " + route.Service + " is an ExternalName, which could lead into the nodes themselves; give it an EndpointSlice instead"
	case !slices.ContainsFunc(service.Spec.Ports, isMeant):
		return "the Service " + route.Service + " has no TCP port " + route.Port + "; name its port, and not its targetPort"
	}
	return ""
}
