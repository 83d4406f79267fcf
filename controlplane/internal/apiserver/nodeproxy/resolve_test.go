package nodeproxy

import (
	"context"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// storedService is oneService as a lookup.Reader.
type storedService struct{ oneService }

func (s storedService) Get(ctx context.Context, like runtime.Object, namespace, name string, _ bool) (runtime.Object, error) {
	if _, isPod := like.(*v1.Pod); !isPod {
		return s.Service(ctx, namespace, name)
	}
	pod, err := s.Pod(ctx, namespace, name)
	if err == nil {
		pod.Name = "web.0"
	}
	return pod, err
}

func (s storedService) List(ctx context.Context, _ runtime.Object, namespace string, _ bool) ([]runtime.Object, error) {
	all, err := s.EndpointSlicesOf(ctx, namespace, "web")
	all[0].Labels = map[string]string{discoveryv1.LabelServiceName: "web"}
	return []runtime.Object{&all[0]}, err
}

func TestWhatAServiceResolvesTo(t *testing.T) {
	pod := func(name string) *v1.ObjectReference {
		return &v1.ObjectReference{Kind: "Pod", Namespace: "team", Name: name}
	}
	const none = `no endpoints available for service "web"`
	for name, test := range map[string]struct {
		address string
		target  *v1.ObjectReference
		want    string
	}{
		"a pod":                 {"10.88.0.2", pod("web"), "pod web.0 at 10.88.0.2:8443"},
		"a plain address":       {"192.0.2.1", nil, "192.0.2.1:8443"},
		"a plain IPv6 address":  {"2001:db8::1", nil, "[2001:db8::1]:8443"},
		"a pod that is gone":    {"10.88.0.2", pod("gone"), none},
		"not the pod's address": {"192.0.2.1", pod("web"), none},
	} {
		stored := storedService{oneService{endpoints: []discoveryv1.Endpoint{{Addresses: []string{test.address}, TargetRef: test.target}}}}
		got, err := Agents{Stored: stored}.ResolveService(t.Context(), "team", "web", 443)
		if err != nil {
			got = err.Error()
		} else if pod, address, isPod := parsePodHost(got); isPod {
			got = fmt.Sprint("pod ", pod, " at ", address)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
