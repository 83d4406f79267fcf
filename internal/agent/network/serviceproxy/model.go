// Package serviceproxy sends connections for Services to their endpoints, with rules in Berth's own nftables table.
package serviceproxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/clustercache"
)

// Node is what the rules take from the node. A change of it rewrites them all.
type Node struct {
	Name string
	// Zone is the value of its label for that, or "".
	Zone  string
	Scope Scope
	// Loopback serves the node's ports there too, which needs route_localnet on the pods' links.
	Loopback bool
	// Pods is the range of all the cluster's pods. A connection from outside it is masqueraded, so that the answer comes back here.
	Pods netip.Prefix
	// Standalone is the range that every node uses for the pods which it started before it had one of its own.
	Standalone netip.Prefix
	// DNS, if valid, is where connections to its address and port 53 go.
	DNS netip.AddrPort
}

// frontend is what a client connects to.
type frontend struct {
	// address is not valid for a port on all of the node's addresses.
	address  netip.Addr
	protocol byte
	port     uint16
}

// String is also the name of its chain.
func (f frontend) String() string {
	address := "node"
	if f.address.IsValid() {
		address = f.address.String()
	}
	return fmt.Sprintf("%s-%s-%d", map[byte]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp", unix.IPPROTO_SCTP: "sctp"}[f.protocol], address, f.port)
}

// exposure says how a frontend is reached. Of several Services that ask for one frontend, the lowest exposure wins.
type exposure int

const (
	// own is the node's own server.
	own exposure = iota
	clusterIP
	nodePort
	loadBalancer
	externalIP
)

type endpoint struct {
	netip.AddrPort
	local bool
}

// route is what becomes of a frontend's connections.
type route struct {
	service  clustercache.Key
	exposure exposure
	// Without an endpoint, connections are refused, unless there is one elsewhere.
	choice
	// keepSource gives clients from outside the local endpoints of forOutsiders, and so needs no masquerade.
	keepSource   bool
	forOutsiders choice
	// sources, if restricted, are the only clients.
	restricted bool
	sources    []netip.Prefix
	affinity   time.Duration
	// held are the addresses at which a program of the machine listens on the frontend's port. ownListener means that it is the Service's pod.
	held        []netip.Addr
	ownListener bool
}

func (r route) equal(other route) bool {
	return r.service == other.service && r.exposure == other.exposure && r.keepSource == other.keepSource && r.affinity == other.affinity &&
		r.restricted == other.restricted && slices.Equal(r.sources, other.sources) && r.choice.equal(other.choice) && r.forOutsiders.equal(other.forOutsiders) &&
		r.ownListener == other.ownListener && slices.Equal(r.held, other.held)
}

// allEndpoints may list one twice.
func (r route) allEndpoints() []endpoint { return slices.Concat(r.endpoints, r.forOutsiders.endpoints) }

func protocolOf(protocol v1.Protocol) byte {
	return map[v1.Protocol]byte{"": unix.IPPROTO_TCP, v1.ProtocolTCP: unix.IPPROTO_TCP, v1.ProtocolUDP: unix.IPPROTO_UDP, v1.ProtocolSCTP: unix.IPPROTO_SCTP}[protocol]
}

// usable leaves out what is not IPv4, and the addresses to which no rule may lead.
func usable(texts ...string) (addresses []netip.Addr) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil && address.Is4() && address.IsGlobalUnicast() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// routesOf is pure. isNode tells a node's address from that of another load balancer.
func routesOf(entry clustercache.Entry, node Node, isNode func(netip.Addr) bool) map[frontend]route {
	if entry.Service == nil {
		return nil
	}
	spec, routes := &entry.Service.Spec, map[frontend]route{}
	addresses := usable(append([]string{spec.ClusterIP}, spec.ClusterIPs...)...)
	if len(addresses) == 0 {
		return nil
	}
	for _, port := range spec.Ports {
		candidates := candidatesOf(entry, port, node)
		outside := route{service: entry.Key, choice: amongAll(candidates, node)}
		if config := spec.SessionAffinityConfig; spec.SessionAffinity == v1.ServiceAffinityClientIP && config != nil && config.ClientIP != nil {
			outside.affinity = time.Duration(ptr.Deref(config.ClientIP.TimeoutSeconds, v1.DefaultClientIPServiceAffinitySeconds)) * time.Second
		}
		inside := outside
		if ptr.Deref(spec.InternalTrafficPolicy, "") == v1.ServiceInternalTrafficPolicyLocal {
			inside.choice = amongLocal(candidates)
		}
		if spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
			outside.keepSource, outside.forOutsiders = true, amongLocal(candidates)
		}
		add := func(r route, how exposure, address netip.Addr, number int32) {
			f := frontend{address, protocolOf(port.Protocol), uint16(number)}
			r.exposure, r.ownListener = how, r.restricted && listensOnNode(entry, f, node, isNode)
			routes[f] = r
		}
		for _, address := range usable(spec.ExternalIPs...) {
			add(outside, externalIP, address, port.Port)
		}
		for _, address := range ingressOf(entry.Service) {
			if isNode(address) {
				address = netip.Addr{}
			}
			add(restrict(outside, spec.LoadBalancerSourceRanges), loadBalancer, address, port.Port)
		}
		if port.NodePort != 0 {
			add(outside, nodePort, netip.Addr{}, port.NodePort)
		}
		add(inside, clusterIP, addresses[0], port.Port)
	}
	return routes
}

func ingressOf(service *v1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if service.Spec.Type == v1.ServiceTypeLoadBalancer && ptr.Deref(ingress.IPMode, "") != v1.LoadBalancerIPModeProxy {
			addresses = append(addresses, usable(ingress.IP)...)
		}
	}
	return addresses
}

// restrict admits nobody if it can read none of the ranges.
func restrict(r route, ranges []string) route {
	r.restricted = len(ranges) > 0
	for _, text := range ranges {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && prefix.Addr().Is4() {
			r.sources = append(r.sources, prefix.Masked())
		}
	}
	return r
}
