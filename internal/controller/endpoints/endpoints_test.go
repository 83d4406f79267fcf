//lint:file-ignore SA1019 Endpoints are deprecated and still served.

package endpoints

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/api"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// fixture runs the three controllers on a state that takes every write at once.
type fixture struct {
	*cache.State
	t           *testing.T
	controllers []reconcile.Controller
	due         bool
}

func newFixture(t *testing.T, service *v1.Service) *fixture {
	f := &fixture{State: cache.NewState(api.NewCatalog().Snapshot()), t: t}
	names := 0
	suffix := func() string {
		names++
		return fmt.Sprint(names)
	}
	f.controllers = []reconcile.Controller{ForSlices(f.State, suffix), ForEndpoints(f.State), ForMirroring(f.State, suffix)}
	for _, controller := range f.controllers {
		controller.Watch(func(cache.Key) { f.due = true })
	}
	f.Services.Put(service)
	return f
}

func webKey() cache.Key { return cache.Key{Namespace: "default", Name: "web"} }

// settle returns how many slices it wrote.
func (f *fixture) settle() (sliceWrites int) {
	for round := 0; f.due; round++ {
		f.due = false
		if round > 5 {
			f.t.Fatal("the controllers do not come to rest")
		}
		for _, controller := range f.controllers {
			for _, write := range slices.Concat(controller.Plan(webKey(), time.Time{}, nil).Stages...) {
				kind := f.KindOf(write.Object)
				switch write.Verb {
				case reconcile.Create, reconcile.Update:
					kind.Put(write.Object)
				case reconcile.Delete:
					kind.Remove(write.Object)
				}
				if kind == f.EndpointSlices {
					sliceWrites++
				}
			}
		}
	}
	return sliceWrites
}

func newService() *v1.Service {
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}, Spec: v1.ServiceSpec{
		Selector: map[string]string{"app": "web", "tier": "front"}, Ports: []v1.ServicePort{{Port: 80, Protocol: v1.ProtocolTCP, TargetPort: intstr.FromString("http")}},
	}}
}

func newPod(number int, port int32, ready bool) *v1.Pod {
	name := fmt.Sprint("pod-", number)
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Labels: map[string]string{"app": "web", "tier": "front"}},
		Spec:       v1.PodSpec{NodeName: "a", Containers: []v1.Container{{Ports: []v1.ContainerPort{{Name: "http", ContainerPort: port, Protocol: v1.ProtocolTCP}}}}},
		Status:     v1.PodStatus{Phase: v1.PodRunning, PodIP: fmt.Sprintf("10.0.%d.%d", number/250, 1+number%250)},
	}
	if ready {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	}
	return pod
}

// summary has the slices' ports and conditions, and then the numbers of ready and unready addresses in the Endpoints.
func (f *fixture) summary() string {
	var words []string
	for _, slice := range f.EndpointSlices.All() {
		for _, port := range slice.Ports {
			words = append(words, fmt.Sprint(*port.Port))
		}
		for _, e := range slice.Endpoints {
			words = append(words, fmt.Sprint(*e.Conditions.Ready, *e.Conditions.Serving, *e.Conditions.Terminating))
			if e.Hints != nil {
				words = append(words, fmt.Sprint(*e.Hints))
			}
		}
	}
	for _, endpoints := range f.Endpoints.All() {
		for _, subset := range endpoints.Subsets {
			words = append(words, fmt.Sprintf("%d+%d", len(subset.Addresses), len(subset.NotReadyAddresses)))
		}
	}
	return strings.Join(words, " ")
}

func TestHowAPodIsListed(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*v1.Service, *v1.Pod)
		want string
	}{
		"ready":             {func(*v1.Service, *v1.Pod) {}, "8080 true true false 1+0"},
		"not ready":         {func(_ *v1.Service, p *v1.Pod) { p.Status.Conditions = nil }, "8080 false false false 0+1"},
		"terminating":       {func(_ *v1.Service, p *v1.Pod) { p.DeletionTimestamp = &metav1.Time{} }, "8080 false true true"},
		"finished":          {func(_ *v1.Service, p *v1.Pod) { p.Status.Phase = v1.PodSucceeded }, ""},
		"no address":        {func(_ *v1.Service, p *v1.Pod) { p.Status.PodIP = "" }, ""},
		"loopback address":  {func(_ *v1.Service, p *v1.Pod) { p.Status.PodIP = "127.0.0.1" }, ""},
		"one label missing": {func(_ *v1.Service, p *v1.Pod) { delete(p.Labels, "tier") }, ""},
		"other protocol":    {func(s *v1.Service, _ *v1.Pod) { s.Spec.Ports[0].Protocol = v1.ProtocolUDP }, "true true false"},
		"numbered target":   {func(s *v1.Service, _ *v1.Pod) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(81) }, "81 true true false 1+0"},
		"no ports":          {func(s *v1.Service, _ *v1.Pod) { s.Spec.Ports = nil }, "true true false 1+0"},
		"port of a sidecar": {func(_ *v1.Service, p *v1.Pod) {
			p.Spec.InitContainers = p.Spec.Containers
			p.Spec.Containers = nil
			p.Spec.InitContainers[0].RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		}, "8080 true true false 1+0"},
		"published whatever it is": {func(s *v1.Service, p *v1.Pod) {
			s.Spec.PublishNotReadyAddresses = true
			p.Status.Conditions = nil
			p.DeletionTimestamp = &metav1.Time{}
		}, "8080 true false true 1+0"},
		"hinted": {func(s *v1.Service, _ *v1.Pod) {
			s.Spec.TrafficDistribution = new(v1.ServiceTrafficDistributionPreferSameNode)
		}, "8080 true true false {[{east}] [{a}]} 1+0"},
	} {
		// Each case is reached by a change, which the controllers must notice.
		f := newFixture(t, newService())
		f.Nodes.Put(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{v1.LabelTopologyZone: "east"}}})
		f.Pods.Put(newPod(1, 8080, true))
		f.settle()
		service := newService()
		pod := newPod(1, 8080, true)
		c.edit(service, pod)
		f.Pods.Put(pod)
		if service.String() != newService().String() {
			f.Services.Put(service)
		}
		f.settle()
		if f.summary() != c.want || len(f.EndpointSlices.All()) != 1 {
			t.Errorf("%s: got %q in %d slices, want %q", name, f.summary(), len(f.EndpointSlices.All()), c.want)
		}
	}
}

func TestAChangeOfOnePodWritesOneSliceAndMovesNoOther(t *testing.T) {
	for seed := range uint64(3) {
		f := newFixture(t, newService())
		random := rand.New(rand.NewPCG(seed, 0))
		// Few pods have the second port, so that its slice comes and goes.
		pod := func(number int) *v1.Pod { return newPod(number, 8080+int32(min(1, number/4)), random.IntN(2) == 0) }
		for number := range 100 * int(seed+1) {
			f.Pods.Put(pod(number))
		}
		f.settle()
		before := f.homes()
		for range 40 {
			if changed := pod([]int{random.IntN(4), random.IntN(320)}[random.IntN(2)]); random.IntN(2) == 0 {
				f.Pods.Put(changed)
			} else {
				f.Pods.Remove(changed)
			}
			writes := f.settle()
			after := f.homes()
			maps.DeleteFunc(before, func(pod, slice string) bool { return after[pod] == slice || after[pod] == "" })
			if writes > 1 || len(before) > 0 || len(after) != len(f.Pods.All()) {
				t.Fatalf("seed %d: %d writes, %d of %d pods listed, and these moved: %v", seed, writes, len(after), len(f.Pods.All()), before)
			}
			before = after
		}
	}
}

// homes names each pod's slice.
func (f *fixture) homes() map[string]string {
	homes := map[string]string{}
	for _, slice := range f.EndpointSlices.All() {
		for _, endpoint := range slice.Endpoints {
			pod := f.Pods.Get(cache.Key{Namespace: "default", Name: endpoint.TargetRef.Name})
			if homes[pod.Name] != "" || len(slice.Endpoints) > maxPerSlice || *slice.Ports[0].Port != pod.Spec.Containers[0].Ports[0].ContainerPort ||
				*endpoint.Conditions.Ready != (len(pod.Status.Conditions) > 0) {
				f.t.Fatalf("%s is listed wrongly in %s", pod.Name, slice)
			}
			homes[pod.Name] = slice.Name
		}
	}
	return homes
}

func TestEndpointsOverCapacityKeepTheReady(t *testing.T) {
	f := newFixture(t, newService())
	for number := range maxAddresses + 10 {
		f.Pods.Put(newPod(number, 8080, number >= 15))
	}
	f.settle()
	stored := f.Endpoints.Get(webKey())
	if len(stored.Subsets[0].Addresses) != 995 || len(stored.Subsets[0].NotReadyAddresses) != 5 || stored.Annotations[v1.EndpointsOverCapacity] != "truncated" || len(f.EndpointSlices.All()) != 11 {
		t.Errorf("got %d ready addresses, %v and %d slices", len(stored.Subsets[0].Addresses), stored.Annotations, len(f.EndpointSlices.All()))
	}
}

func TestMirroringEndsWithASelectorAndSparesOthersSlices(t *testing.T) {
	manual := newService()
	manual.Spec.Selector = nil
	f := newFixture(t, manual)
	for _, manager := range []string{"someone-else", "endpointslice-controller.k8s.io"} {
		f.EndpointSlices.Put(&discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeFQDN, ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: manager, Labels: map[string]string{discoveryv1.LabelServiceName: "web", discoveryv1.LabelManagedBy: manager},
		}})
	}
	f.Endpoints.Put(&v1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "manual"}, Subsets: []v1.EndpointSubset{
		{Addresses: []v1.EndpointAddress{{IP: "192.0.2.1"}, {IP: "192.0.2.1"}}, NotReadyAddresses: []v1.EndpointAddress{{IP: "2001:db8::1"}}},
	}})
	expect := func(want string) {
		t.Helper()
		f.settle()
		got := ""
		for _, slice := range f.EndpointSlices.All() {
			got += fmt.Sprintf("%s:%d ", slice.AddressType, len(slice.Endpoints))
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("FQDN:0 IPv4:1 IPv6:1 ")
	f.Services.Put(newService())
	expect("FQDN:0 IPv4:0 ")
}
