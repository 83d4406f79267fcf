package dns

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"berth/internal/helper/names"
)

// ttl is short, as asking again costs little and an endpoint can go at any time.
const ttl = 5

// zone has the names of Kubernetes' DNS specification.
type zone struct {
	services *names.Table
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

func addressRecord(name string, address netip.Addr) []dns.RR {
	if address.Is4() {
		return []dns.RR{&dns.A{Hdr: header(name, dns.TypeA), A: address.AsSlice()}}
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
		// What is no address gives no record.
		address, _ := netip.ParseAddr(strings.ReplaceAll(labels[2], "-", "."))
		records = addressRecord(name, address)
		return records, len(records) > 0
	case labels[0] == "pod" || labels[0] == "svc" && len(labels) == 1:
		return nil, len(labels) < 3
	case labels[0] != "svc":
		return nil, false
	case len(labels) == 2:
		return nil, len(z.services.Select(func(s *names.Service) bool { return s.Namespace == labels[1] })) > 0
	}
	service := z.services.Lookup(names.Key{Namespace: labels[1], Name: labels[2]})
	if service == nil {
		return nil, false
	}
	records = z.serviceRecords(name, service, labels[3:])
	if len(labels) == 4 && slices.ContainsFunc(service.Ports, func(p names.Port) bool { return p.Name != "" && protocolLabel(p) == labels[3] }) {
		return nil, true
	}
	return records, len(records) > 0
}

func protocolLabel(port names.Port) string { return "_" + strings.ToLower(port.Protocol) }

func (z zone) nameOf(service *names.Service) string {
	return service.Name + "." + service.Namespace + ".svc." + z.domain
}

// hostOf is an endpoint's label below its Service.
func hostOf(endpoint names.Endpoint) string {
	if endpoint.Hostname != "" {
		return endpoint.Hostname
	}
	return strings.ReplaceAll(endpoint.Address.String(), ".", "-")
}

// serviceRecords takes the labels below the Service's name, from right to left.
func (z zone) serviceRecords(name string, service *names.Service, below []string) (records []dns.RR) {
	addPorts := func(ports []names.Port, target string) {
		for _, port := range ports {
			if len(below) == 0 || len(below) == 2 && below[0] == protocolLabel(port) && port.Name != "" && below[1] == "_"+port.Name {
				records = append(records, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: port.Number, Target: target})
			}
		}
	}
	switch {
	case service.ExternalName != "" && len(below) == 0:
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.ExternalName)}}
	case service.ExternalName != "":
		return nil
	case !service.Headless:
		for _, address := range service.ClusterIPs {
			if len(below) == 0 {
				records = append(records, addressRecord(name, address)...)
			}
		}
		addPorts(service.Ports, z.nameOf(service))
	}
	for _, slice := range service.Slices {
		for _, endpoint := range slice.Endpoints {
			if len(below) == 0 && service.Headless || len(below) == 1 && below[0] == hostOf(endpoint) {
				records = append(records, addressRecord(name, endpoint.Address)...)
			}
			if service.Headless {
				addPorts(slice.Ports, hostOf(endpoint)+"."+z.nameOf(service))
			}
		}
	}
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
	add := func(target string) { records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: target}) }
	for _, service := range z.services.Select(func(s *names.Service) bool { return s.Headless || slices.Contains(s.ClusterIPs, address) }) {
		if !service.Headless {
			add(z.nameOf(service))
			continue
		}
		for _, slice := range service.Slices {
			for _, endpoint := range slice.Endpoints {
				if endpoint.Address == address {
					add(hostOf(endpoint) + "." + z.nameOf(service))
				}
			}
		}
	}
	slices.SortFunc(records, func(a, b dns.RR) int { return strings.Compare(a.String(), b.String()) })
	return dns.Dedup(records, nil)
}
