package serviceproxy

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
)

func describe(routes map[frontend]route) string {
	var lines []string
	for f, r := range routes {
		line := fmt.Sprint(f, r.endpoints)
		if r.keepSource {
			line += " local"
		}
		if r.restricted {
			line += fmt.Sprint(" from ", r.sources)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func TestRoutesOf(t *testing.T) {
	at := func(address, node string, conditions discoveryv1.EndpointConditions) discoveryv1.Endpoint {
		return discoveryv1.Endpoint{Addresses: []string{address}, NodeName: &node, Conditions: conditions}
	}
	var ready discoveryv1.EndpointConditions
	slice := &discoveryv1.EndpointSlice{
		Ports: []discoveryv1.EndpointPort{{Name: new("web"), Port: new(int32(8))}, {Name: new("other"), Port: new(int32(9))}},
		Endpoints: []discoveryv1.Endpoint{
			at("10.88.1.2", "there", ready), at("10.88.0.2", "here", ready), {}, at("127.0.0.1", "here", ready), at("169.254.1.1", "here", ready), at("10.87.0.2", "there", ready),
			at("10.88.0.3", "here", discoveryv1.EndpointConditions{Ready: new(false)}), at("10.88.0.4", "here", discoveryv1.EndpointConditions{Ready: new(false), Terminating: new(true)}),
		},
	}
	const both = " [10.88.0.2:8 10.88.1.2:8]"
	const inside = "tcp-10.96.0.1-80" + both
	for want, change := range map[string]func(*v1.ServiceSpec){
		inside:                               func(*v1.ServiceSpec) {},
		"":                                   func(s *v1.ServiceSpec) { s.ClusterIP = "None" },
		"udp-10.96.0.1-80 []":                func(s *v1.ServiceSpec) { s.Ports[0].Protocol = "UDP" },
		"tcp-10.96.0.1-80 [10.88.0.2:8]":     func(s *v1.ServiceSpec) { s.InternalTrafficPolicy = new(v1.ServiceInternalTrafficPolicyLocal) },
		inside + "; tcp-192.0.2.7-80" + both: func(s *v1.ServiceSpec) { s.ExternalIPs = []string{"192.0.2.7", "127.0.0.1", "2001:db8::1"} },
		inside + "; tcp-node-30000" + both + " local": func(s *v1.ServiceSpec) { s.Ports[0].NodePort, s.ExternalTrafficPolicy = 30000, "Local" },
		inside + "; tcp-192.0.2.9-80" + both + " from []; tcp-node-80" + both + " from []": func(s *v1.ServiceSpec) {
			s.Type, s.LoadBalancerSourceRanges = "LoadBalancer", []string{"2001:db8::/32"}
		},
	} {
		service := &v1.Service{Spec: v1.ServiceSpec{ClusterIP: "10.96.0.1", Ports: []v1.ServicePort{{Name: "web", Port: 80}}}}
		service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}, {IP: "192.0.2.9"}, {IP: "192.0.2.8", IPMode: new(v1.LoadBalancerIPModeProxy)}}
		change(&service.Spec)
		entry, node := clustercache.Entry{Service: service, Slices: []*discoveryv1.EndpointSlice{slice, slice}}, Node{Name: "here", Standalone: netip.MustParsePrefix("10.87.0.0/16")}
		if got := describe(routesOf(entry, node, func(a netip.Addr) bool { return a.String() == "192.0.2.1" })); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheWinnerOfAFrontendDoesNotDependOnHistory(t *testing.T) {
	for seed := range uint64(200) {
		random, c := rand.New(rand.NewPCG(seed, 0)), newRequests()
		var last [4]map[frontend]route
		for range 30 {
			i := random.IntN(len(last))
			key := clustercache.Key{Name: fmt.Sprint(i)}
			last[i] = map[frontend]route{}
			for range random.IntN(3) {
				last[i][frontend{port: uint16(random.IntN(3))}] = route{service: key, exposure: exposure(1 + random.IntN(3))}
			}
			c.set(key, last[i])
			for port := range uint16(3) {
				var want route
				for _, routes := range last {
					if r, asks := routes[frontend{port: port}]; asks && (want.exposure == own || r.exposure < want.exposure) {
						want = r
					}
				}
				if got, requested := c.winner(frontend{port: port}); !got.equal(want) || requested != (want.exposure != own) {
					t.Fatalf("seed %d: got %v, want %v", seed, got, want)
				}
			}
		}
		for i := range last {
			c.set(clustercache.Key{Name: fmt.Sprint(i)}, nil)
		}
		if len(c.byFrontend)+len(c.byService) > 0 {
			t.Fatalf("seed %d: %v is left", seed, c)
		}
	}
}

func TestStaleFlows(t *testing.T) {
	live := route{choice: choice{endpoints: []endpoint{{AddrPort: netip.MustParseAddrPort("10.88.0.2:8")}}}}
	filter := staleFlows{local: sets.New(netip.MustParseAddr("192.0.2.1")), routes: map[frontend]route{
		{netip.MustParseAddr("10.96.0.1"), unix.IPPROTO_UDP, 53}: live, {protocol: unix.IPPROTO_UDP, port: 53}: live,
	}}
	for name, c := range map[string]struct {
		protocol     byte
		to, answerer string
		labels       []byte
		stale        bool
	}{
		"a live endpoint":           {unix.IPPROTO_UDP, "10.96.0.1", "10.88.0.2", firewall.LabelService.Bits(), false},
		"an endpoint that has gone": {unix.IPPROTO_UDP, "10.96.0.1", "10.88.0.3", firewall.LabelService.Bits(), true},
		"the same by a node port":   {unix.IPPROTO_UDP, "192.0.2.1", "10.88.0.3", firewall.LabelService.Bits(), true},
		"the same with TCP":         {unix.IPPROTO_TCP, "10.96.0.1", "10.88.0.3", firewall.LabelService.Bits(), false},
		"from before the Service":   {unix.IPPROTO_UDP, "10.96.0.1", "10.96.0.1", nil, true},
		"a Service that has gone":   {unix.IPPROTO_UDP, "10.96.0.2", "10.88.0.2", firewall.LabelService.Bits(), true},
		"another machine's port":    {unix.IPPROTO_UDP, "192.0.2.2", "192.0.2.2", firewall.Label(1).Bits(), false},
	} {
		flow := &netlink.ConntrackFlow{
			Mark: 0xca6c, Labels: c.labels, Forward: netlink.IPTuple{Protocol: c.protocol, DstIP: net.ParseIP(c.to), DstPort: 53}, Reverse: netlink.IPTuple{SrcIP: net.ParseIP(c.answerer), SrcPort: 8},
		}
		if got := filter.MatchConntrackFlow(flow); got != c.stale {
			t.Errorf("%s: stale is %t", name, got)
		}
	}
}
