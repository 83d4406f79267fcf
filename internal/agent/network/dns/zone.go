package dns

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/clustercache"
)

// ttl is short, as asking again costs little and an endpoint can go at any time.
const ttl = 5

// zone has the names of Kubernetes' DNS specification.
type zone struct {
	cache *clustercache.Cache
	// domain ends with a dot.
	domain string
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func (z zone) authority() dns.RR {
	return &dns.SOA{
		Hdr:     header(z.domain, dns.TypeSOA),
		Ns:      "ns.dns." + z.domain,
		Mbox:    "hostmaster." + z.domain,
		Serial:  1,
		Refresh: 7200,
		Retry:   1800,
		Expire:  86400,
		Minttl:  ttl,
	}
}

func addressRecord(name, ip string) []dns.RR {
	if address := net.ParseIP(ip).To4(); address != nil {
		return []dns.RR{&dns.A{Hdr: header(name, dns.TypeA), A: address}}
	}
	return nil
}

// lookup returns all records of a name in the zone. A name can exist without any, if there are names below it.
func (z zone) lookup(name string) (records []dns.RR, exists bool) {
	labels := dns.SplitDomainName(strings.TrimSuffix(strings.ToLower(name), z.domain))
	slices.Reverse(labels)
	switch {
	case len(labels) == 0:
		return []dns.RR{z.authority()}, true
	case len(labels) == 1 && labels[0] == "dns-version":
		return []dns.RR{&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{"1.1.0"}}}, true
	case labels[0] == "pod" && len(labels) == 3:
		records = addressRecord(name, strings.ReplaceAll(labels[2], "-", "."))
		return records, len(records) > 0
	case labels[0] == "pod" || labels[0] == "svc" && len(labels) == 1:
		return nil, len(labels) < 3
	case labels[0] != "svc":
		return nil, false
	case len(labels) == 2:
		return nil, len(z.cache.Services(func(s *v1.Service) bool { return s.Namespace == labels[1] })) > 0
	}
	entry := z.cache.Lookup(clustercache.Key{Namespace: labels[1], Name: labels[2]})
	if entry.Service == nil {
		return nil, false
	}
	records = z.serviceRecords(name, entry, labels[3:])
	if len(labels) == 4 && slices.ContainsFunc(entry.Service.Spec.Ports, func(p v1.ServicePort) bool { return p.Name != "" && protocolLabel(p.Protocol) == labels[3] }) {
		return nil, true
	}
	return records, len(records) > 0
}

func protocolLabel(protocol v1.Protocol) string { return "_" + strings.ToLower(string(protocol)) }

func (z zone) nameOf(service *v1.Service) string {
	return service.Name + "." + service.Namespace + ".svc." + z.domain
}

func headless(service *v1.Service) bool { return service.Spec.ClusterIP == v1.ClusterIPNone }

// hostOf is an endpoint's label below its Service.
func hostOf(endpoint discoveryv1.Endpoint) string {
	return ptr.Deref(endpoint.Hostname, strings.ReplaceAll(endpoint.Addresses[0], ".", "-"))
}

func eachReady(entry clustercache.Entry, visit func(*discoveryv1.EndpointSlice, discoveryv1.Endpoint)) {
	for _, slice := range entry.Slices {
		for _, endpoint := range slice.Endpoints {
			if clustercache.Ready(endpoint) {
				visit(slice, endpoint)
			}
		}
	}
}

// serviceRecords takes the labels below the Service's name, from right to left.
func (z zone) serviceRecords(name string, entry clustercache.Entry, below []string) (records []dns.RR) {
	service := entry.Service
	isPort := func(portName string, protocol v1.Protocol) bool {
		return len(below) == 0 || len(below) == 2 && below[0] == protocolLabel(protocol) && portName != "" && below[1] == "_"+portName
	}
	addPort := func(port int32, target string) {
		records = append(records, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: uint16(port), Target: target})
	}
	switch {
	case service.Spec.Type == v1.ServiceTypeExternalName && len(below) == 0:
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName)}}
	case service.Spec.Type == v1.ServiceTypeExternalName:
		return nil
	case !headless(service):
		for _, ip := range append([]string{service.Spec.ClusterIP}, service.Spec.ClusterIPs...) {
			if len(below) == 0 {
				records = append(records, addressRecord(name, ip)...)
			}
		}
		for _, port := range service.Spec.Ports {
			if isPort(port.Name, port.Protocol) {
				addPort(port.Port, z.nameOf(service))
			}
		}
	}
	eachReady(entry, func(slice *discoveryv1.EndpointSlice, endpoint discoveryv1.Endpoint) {
		if len(below) == 0 && headless(service) || len(below) == 1 && below[0] == hostOf(endpoint) {
			records = append(records, addressRecord(name, endpoint.Addresses[0])...)
		}
		for _, port := range slice.Ports {
			if headless(service) && port.Port != nil && isPort(ptr.Deref(port.Name, ""), ptr.Deref(port.Protocol, v1.ProtocolTCP)) {
				addPort(*port.Port, hostOf(endpoint)+"."+z.nameOf(service))
			}
		}
	})
	return dns.Dedup(records, nil)
}

// reverseAddress reads a name such as 4.3.2.1.in-addr.arpa.
func reverseAddress(name string) (netip.Addr, bool) {
	text, isReverse := strings.CutSuffix(strings.ToLower(name), ".in-addr.arpa.")
	octets := strings.Split(text, ".")
	slices.Reverse(octets)
	address, err := netip.ParseAddr(strings.Join(octets, "."))
	return address, isReverse && err == nil
}

func (z zone) pointers(name string, address netip.Addr) (records []dns.RR) {
	ip := address.String()
	add := func(target string) { records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: target}) }
	for _, service := range z.cache.Services(func(s *v1.Service) bool { return headless(s) || s.Spec.ClusterIP == ip }) {
		if !headless(service) {
			add(z.nameOf(service))
			continue
		}
		eachReady(z.cache.Lookup(clustercache.Key{Namespace: service.Namespace, Name: service.Name}), func(_ *discoveryv1.EndpointSlice, endpoint discoveryv1.Endpoint) {
			if endpoint.Addresses[0] == ip {
				add(hostOf(endpoint) + "." + z.nameOf(service))
			}
		})
	}
	return dns.Dedup(records, nil)
}
