package nodeproxy

import (
	"context"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// oneService has the pod web, with the address 10.88.0.2, and a Service with the given endpoints.
type oneService struct {
	Cluster
	endpoints []discoveryv1.Endpoint
}

func (oneService) Pod(_ context.Context, _, name string) (*v1.Pod, error) {
	if name != "web" {
		return nil, apierrors.NewNotFound(v1.Resource("pods"), name)
	}
	return &v1.Pod{Status: v1.PodStatus{PodIPs: []v1.PodIP{{IP: "10.88.0.2"}}}}, nil
}

func (oneService) Service(context.Context, string, string) (*v1.Service, error) {
	return &v1.Service{Spec: v1.ServiceSpec{Ports: []v1.ServicePort{
		{Name: "quic", Port: 443, Protocol: v1.ProtocolUDP}, {Name: "tls", Port: 443, Protocol: v1.ProtocolTCP},
	}}}, nil
}

func (s oneService) EndpointSlicesOf(context.Context, string, string) ([]discoveryv1.EndpointSlice, error) {
	return []discoveryv1.EndpointSlice{{Endpoints: s.endpoints, Ports: []discoveryv1.EndpointPort{
		{Name: new("quic"), Port: new(int32(9443)), Protocol: new(v1.ProtocolUDP)}, {Name: new("tls"), Port: new(int32(8443))},
	}}}, nil
}

func TestWhichEndpointOfAServiceIsFollowed(t *testing.T) {
	to := func(address, kind, namespace, name string) discoveryv1.Endpoint {
		return discoveryv1.Endpoint{Addresses: []string{address}, TargetRef: &v1.ObjectReference{Kind: kind, Namespace: namespace, Name: name}}
	}
	good, unready := to("10.88.0.2", "Pod", "team", "web"), to("10.88.0.2", "Pod", "team", "web")
	unready.Conditions.Ready = new(false)
	gone, forged := to("10.88.0.2", "Pod", "team", "gone"), to("192.0.2.1", "Pod", "team", "web")
	const followed, refused = "10.88.0.2:8443", "follows only an endpoint"
	for name, test := range map[string]struct {
		port      string
		endpoints []discoveryv1.Endpoint
		want      string
	}{
		"by name":               {"tls", []discoveryv1.Endpoint{good}, followed},
		"by number":             {"443", []discoveryv1.Endpoint{good}, followed},
		"among bad ones":        {"tls", []discoveryv1.Endpoint{gone, forged, unready, good, gone, forged}, followed},
		"the pod's port number": {"8443", []discoveryv1.Endpoint{good}, "no service port 8443"},
		"no port":               {"", []discoveryv1.Endpoint{good}, `no port named ""`},
		"a UDP port":            {"quic", []discoveryv1.Endpoint{good}, "no endpoints available"},
		"not ready":             {"tls", []discoveryv1.Endpoint{unready}, "no endpoints available"},
		"no target":             {"tls", []discoveryv1.Endpoint{{Addresses: good.Addresses}}, refused},
		"another kind":          {"tls", []discoveryv1.Endpoint{to("10.88.0.2", "Node", "team", "web")}, refused},
		"another namespace":     {"tls", []discoveryv1.Endpoint{to("10.88.0.2", "Pod", "other", "web")}, refused},
		"a pod that is gone":    {"tls", []discoveryv1.Endpoint{gone}, refused},
		"not the pod's address": {"tls", []discoveryv1.Endpoint{forged}, refused},
	} {
		chosen, err := chooseBackend(t.Context(), oneService{endpoints: test.endpoints}, "team", "web", test.port)
		got := chosen.address.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
