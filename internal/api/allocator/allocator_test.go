package allocator

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func service(t *testing.T, name, spec string) *v1.Service {
	t.Helper()
	service := &v1.Service{}
	if err := yaml.UnmarshalStrict([]byte("metadata: {namespace: default, name: "+name+"}\nspec: {"+spec+"}"), service); err != nil {
		t.Fatal(err)
	}
	return service
}

func ranges(prefix string, firstPort, lastPort int32) ServiceRanges {
	return ServiceRanges{ClusterIPs: netip.MustParsePrefix(prefix), FirstNodePort: firstPort, LastNodePort: lastPort}
}

func expectError(t *testing.T, what string, errs field.ErrorList, want string) {
	t.Helper()
	if (want == "") != (len(errs) == 0) || !strings.Contains(fmt.Sprint(errs), want) {
		t.Errorf("%s: got %v, want %q", what, errs, want)
	}
}

func TestNamedValuesAreChecked(t *testing.T) {
	stored := []*v1.Service{
		service(t, "other", "clusterIP: 10.0.0.5, ports: [{nodePort: 30005}], healthCheckNodePort: 30006"),
		service(t, "web", "clusterIP: 10.9.9.9, ports: [{nodePort: 999}]"),
	}
	const local = "type: LoadBalancer, externalTrafficPolicy: Local, "
	for spec, want := range map[string]string{
		"clusterIP: 10.0.0.1":   "",
		"clusterIP: 10.0.0.254": "",
		"clusterIP: None":       "",
		"clusterIP: 10.0.0.5":   "already allocated to Service default/other",
		"clusterIP: 10.0.0.0":   "not a usable value of the range 10.0.0.0/24",
		"clusterIP: 10.0.0.255": "not a usable value",
		"clusterIP: 10.0.1.0":   "not a usable value",
		// What the Service holds stays, though the ranges have changed.
		"clusterIP: 10.9.9.9, type: NodePort, ports: [{nodePort: 999}]":  "",
		"type: NodePort, ports: [{nodePort: 30100}]":                     "not a usable value of the range 30000-30099",
		"type: NodePort, ports: [{nodePort: 30006}]":                     "spec.ports[0].nodePort: Invalid value: 30006: is already allocated",
		local + "healthCheckNodePort: 30005":                             "spec.healthCheckNodePort: Invalid value: 30005: is already allocated",
		local + "healthCheckNodePort: 30007, ports: [{nodePort: 30007}]": "is also the nodePort",
		"ipFamilies: [IPv6]":                                             "IPv4 only",
		"ipFamilyPolicy: RequireDualStack":                               "IPv4 only",
	} {
		expectError(t, spec, Service(service(t, "web", spec), ranges("10.0.0.0/24", 30000, 30099), stored), want)
	}
}

func TestOnePortUnderTwoProtocolsGetsOneNodePort(t *testing.T) {
	dns := service(t, "dns", "type: NodePort, ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}, {port: 80, protocol: TCP}]")
	expectError(t, "dns", Service(dns, ranges("10.0.0.0/24", 1, 2), nil), "")
	if ports := dns.Spec.Ports; ports[0].NodePort != ports[1].NodePort || ports[0].NodePort+ports[2].NodePort != 3 {
		t.Errorf("got %v", ports)
	}
}

func TestEveryValueIsUsedAndTheLowestGoLast(t *testing.T) {
	small := ranges("10.0.0.0/27", 1, 30)
	var stored []*v1.Service
	for i := range 30 {
		next := service(t, fmt.Sprint("web-", i), "type: NodePort, ports: [{port: 80}]")
		expectError(t, next.Name, Service(next, small, stored), "")
		host := netip.MustParseAddr(next.Spec.ClusterIP).As4()[3]
		port := next.Spec.Ports[0].NodePort
		if reserved := i >= 14; (host <= 16) != reserved || (port <= 16) != reserved {
			t.Errorf("Service %d got %s and port %d", i, next.Spec.ClusterIP, port)
		}
		stored = append(stored, next)
	}
	errs := Service(service(t, "last", "type: NodePort, ports: [{port: 80}]"), small, stored)
	expectError(t, "a full range", errs, "spec.clusterIPs: Internal error: no address of 10.0.0.0/27 is free")
	expectError(t, "a full range", errs, "Internal error: no node port in 1-30 is free")
}

func TestNoHistoryGivesTwoServicesOneValue(t *testing.T) {
	specs := []string{"type: ClusterIP", "clusterIP: 10.0.0.3", "type: NodePort, ports: [{port: 1}, {port: 2, nodePort: 3}]",
		"type: NodePort, ports: [{port: 1}, {port: 2}]", "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 1}]"}
	small := ranges("10.0.0.0/29", 1, 8)
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		accepted := 0
		var stored []*v1.Service
		for range 50 {
			next := service(t, fmt.Sprint("web-", random.IntN(8)), specs[random.IntN(len(specs))])
			deleted := random.IntN(4) == 0
			if !deleted && len(Service(next, small, stored)) > 0 {
				continue
			}
			stored = slices.DeleteFunc(stored, func(old *v1.Service) bool { return old.Name == next.Name })
			if !deleted {
				stored = append(stored, next)
				accepted = accepted + 1
			}
			if values := heldValues(stored); len(slices.Compact(slices.Clone(values))) != len(values) || slices.Contains(values, "0") {
				t.Fatalf("seed %d: the Services hold %v", seed, values)
			}
		}
		if accepted < 10 {
			t.Errorf("seed %d: only %d writes were accepted", seed, accepted)
		}
	}
}

func heldValues(services []*v1.Service) (values []string) {
	for _, service := range services {
		values = append(values, service.Spec.ClusterIP)
		for _, port := range service.Spec.Ports {
			values = append(values, fmt.Sprint(port.NodePort))
		}
		if service.Spec.Type == v1.ServiceTypeLoadBalancer {
			values = append(values, fmt.Sprint(service.Spec.HealthCheckNodePort))
		}
	}
	slices.Sort(values)
	return values
}

func TestNodesGetTheLowestFreeRange(t *testing.T) {
	node := func(name string, ranges ...string) *v1.Node {
		node := &v1.Node{Spec: v1.NodeSpec{PodCIDRs: ranges}}
		node.Name = name
		return node
	}
	cluster := PodRanges{Cluster: netip.MustParsePrefix("10.0.0.0/22"), NodeBits: 24}
	stored := []*v1.Node{node("wide", "10.0.0.0/23"), node("narrow", "10.0.3.128/25")}
	next := node("next")
	expectError(t, "a new node", PodCIDR(next, cluster, stored), "")
	if next.Spec.PodCIDR != "10.0.2.0/24" || !slices.Equal(next.Spec.PodCIDRs, []string{"10.0.2.0/24"}) {
		t.Errorf("got %v", next.Spec)
	}
	stored = append(stored, next)
	expectError(t, "its own range", PodCIDR(next, cluster, stored), "")
	expectError(t, "outside the cluster's", PodCIDR(node("far", "10.9.0.0/24"), cluster, stored), "")
	expectError(t, "an overlap", PodCIDR(node("late", "10.0.1.0/24"), cluster, stored), "overlaps 10.0.0.0/23 of node wide")
	expectError(t, "a full range", PodCIDR(node("late"), cluster, stored), "Internal error: no /24 of 10.0.0.0/22 is free")
}
