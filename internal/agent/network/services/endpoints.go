package services

import (
	"net/netip"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/serviceproxy"
)

// Endpoints are those of a Service's port that get new connections from this node: the nearest ready ones, or as the last
// resort those that are terminating and still serve. It is the rules' own choice for the traffic policy Cluster.
// standalone is the range of the built-in bridge, whose pods on other nodes cannot be reached.
func Endpoints(cache *clustercache.Cache, entry clustercache.Entry, port v1.ServicePort, standalone netip.Prefix) []netip.AddrPort {
	return serviceproxy.Endpoints(entry, port, serviceproxy.Node{Name: cache.Node(), Zone: cache.Zone(), Standalone: standalone})
}
