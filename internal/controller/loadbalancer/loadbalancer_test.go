package loadbalancer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api"
	"berth/internal/api/heldports"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
)

func node(address string, ready v1.ConditionStatus) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: address}, Status: v1.NodeStatus{
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}, Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: ready}},
		DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: 10250}},
	}}
}

// ask makes or changes the Service of that age, and returns all once the controller has come to rest.
func ask(t *testing.T, state *cache.State, age int, ports ...v1.ServicePort) []*v1.Service {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("s", age), CreationTimestamp: metav1.Unix(int64(100-age), 0)}}
	if old := state.Services.Get(cache.KeyOf(service)); old != nil {
		service.Status = old.Status
	}
	service.Spec = v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: ports}
	state.Services.Put(service)
	state.Nodes.Put(node("192.0.2.1", v1.ConditionTrue))
	for range 5 {
		writes := slices.Concat(New(state, 6443).Plan(cache.Key{}, time.Unix(1, 0), nil).Stages...)
		if len(writes) == 0 {
			return state.Services.All()
		}
		for _, write := range writes {
			state.Services.Put(write.Object)
		}
	}
	t.Fatal("the controller does not come to rest")
	return nil
}

func served(service *v1.Service) bool { return len(service.Status.LoadBalancer.Ingress) > 0 }

func TestTheClustersOwnPortsAreNotTaken(t *testing.T) {
	for p, holder := range map[port]string{
		{"TCP", 6443}: "the control plane", {"TCP", 10250}: "the agents", {"UDP", 4789}: "the agents", {"UDP", 51890}: "the agents", {"UDP", 10251}: "the agents", {"UDP", 6443}: "", {"TCP", 4789}: "",
	} {
		got := ask(t, cache.NewState(api.NewCatalog().Snapshot()), 0, v1.ServicePort{Protocol: p.protocol, Port: p.number})[0]
		if served(got) != (holder == "") || !strings.Contains(got.Status.Conditions[0].Message, holder) {
			t.Errorf("%v: got %v", p, got.Status)
		}
	}
}

func TestAPortHasOneServiceWhichNoOtherCanPushOut(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		state := cache.NewState(api.NewCatalog().Snapshot())
		for range 20 {
			age := random.IntN(4)
			ports := []v1.ServicePort{}
			for _, number := range random.Perm(4)[:1+random.IntN(2)] {
				ports = append(ports, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: int32(80 + number)})
			}
			before := state.Services.All()
			holders := map[int32]int{}
			after := ask(t, state, age, ports...)
			for _, old := range before {
				if old.Name != fmt.Sprint("s", age) && served(old) && !served(state.Services.Get(cache.KeyOf(old))) {
					t.Fatalf("seed %d: a change of s%d has pushed out %s", seed, age, old.Name)
				}
			}
			for _, service := range after {
				for _, p := range service.Spec.Ports {
					holders[p.Port] += len(service.Status.LoadBalancer.Ingress)
				}
			}
			for _, service := range after {
				if slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return holders[p.Port] > 1 }) ||
					!slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return holders[p.Port] > 0 }) {
					t.Fatalf("seed %d: %s shares a port, or waits for free ones", seed, service.Name)
				}
			}
		}
	}
}

func TestReadyNodesAreListedOrElseAll(t *testing.T) {
	for ready, want := range map[v1.ConditionStatus]int{v1.ConditionTrue: 1, v1.ConditionFalse: 2} {
		if got := ingressOf([]*v1.Node{node("192.0.2.1", ready), node("192.0.2.2", v1.ConditionUnknown), node("127.0.0.1", ready)}); len(got) != want || got[0].IP != "192.0.2.1" {
			t.Errorf("with Ready=%s: got %v", ready, got)
		}
	}
}

func TestANodeIsListedWhileItCanServeAnyPort(t *testing.T) {
	for held, listed := range map[string]int{`{"22/TCP": "sshd", "80/TCP": "nginx"}`: 1, `{"22/TCP": "sshd"}`: 2, `{"22/UDP": "x"}`: 2, `{`: 2} {
		state := cache.NewState(api.NewCatalog().Snapshot())
		other := node("192.0.2.2", v1.ConditionTrue)
		other.Annotations = map[string]string{heldports.Annotation: held}
		state.Nodes.Put(other)
		got := ask(t, state, 0, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: 22}, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: 80})[0].Status
		named := strings.Contains(got.Conditions[0].Message, "port 22/TCP is held by sshd on node 192.0.2.2")
		if len(got.LoadBalancer.Ingress) != listed || named != strings.Contains(held, "sshd") {
			t.Errorf("with %s: got %v", held, got)
		}
	}
}

func TestIngressesKeepTheirPortsFromALaterServiceOnly(t *testing.T) {
	state := cache.NewState(api.NewCatalog().Snapshot())
	ask(t, state, 1, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: 80})
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web"}}
	networking.IngressState{Hosts: []string{"a.test"}}.WriteTo(ingress)
	state.Ingresses.Put(ingress)
	ask(t, state, 0, v1.ServicePort{Protocol: v1.ProtocolTCP, Port: 443})
	later, earlier := state.Services.Get(cache.Key{Namespace: "ns", Name: "s0"}), state.Services.Get(cache.Key{Namespace: "ns", Name: "s1"})
	if !served(earlier) || served(later) || !strings.Contains(later.Status.Conditions[0].Message, "the Ingresses") {
		t.Errorf("got %v and %v", earlier.Status, later.Status)
	}
}
