package serviceproxy

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/clustercache"
)

func TestConflicts(t *testing.T) {
	balancer := v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}
	for name, c := range map[string]struct {
		spec               v1.ServiceSpec
		listener, endpoint string
		conflict           bool
	}{
		"a load balancer":               {balancer, "0.0.0.0:22", "10.1.0.2", true},
		"its node port":                 {balancer, "192.0.2.1:30022", "10.1.0.2", true},
		"a listener on loopback":        {balancer, "127.0.0.1:22", "10.1.0.2", false},
		"its own pod on the node":       {balancer, "0.0.0.0:22", "192.0.2.1", false},
		"another class":                 {v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, LoadBalancerClass: new("x")}, "0.0.0.0:22", "10.1.0.2", false},
		"an external IP of the node":    {v1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}}, "0.0.0.0:22", "10.1.0.2", true},
		"an external IP routed to it":   {v1.ServiceSpec{ExternalIPs: []string{"192.0.2.99"}}, "0.0.0.0:22", "10.1.0.2", false},
		"a listener on another address": {v1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}}, "192.0.2.7:22", "10.1.0.2", false},
	} {
		c.spec.Ports = []v1.ServicePort{{Port: 22, NodePort: 30022}}
		entry := clustercache.Entry{Service: &v1.Service{Spec: c.spec}, Slices: []*discoveryv1.EndpointSlice{{
			Ports: []discoveryv1.EndpointPort{{Port: new(int32(22))}}, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{c.endpoint}, NodeName: new("here")}},
		}}}
		machine := Machine{
			Node: "here", Balances: true, IsOwn: func(address netip.Addr) bool { return address.String() == "192.0.2.1" },
			Sockets: []listeners.Socket{{Protocol: unix.IPPROTO_TCP, Address: netip.MustParseAddrPort(c.listener)}},
		}
		if got := machine.Conflicts(entry); (len(got) > 0) != c.conflict || len(machine.SocketsOn(entry.Service)) != 1 {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
