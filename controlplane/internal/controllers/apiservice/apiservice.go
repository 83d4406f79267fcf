// Package apiservice keeps the Service kubernetes, by which pods reach the API, with the running servers as its endpoints.
package apiservice

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// Name is the Service's, in the namespace default.
const Name = "kubernetes"

const portName = "https"

// Servers is peers.Endpoints.
type Servers interface {
	All() []netip.AddrPort
	Subscribe(changed func())
}

// Config says what the Service is made of.
type Config struct {
	// Range is that of all Services. This one has its first address, unless another Service has that.
	Range   netip.Prefix
	Port    int32
	Servers Servers
}

func (c Config) service(firstAddress bool) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: Name, Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"}},
		Spec:       v1.ServiceSpec{Ports: []v1.ServicePort{{Name: portName, Port: 443, TargetPort: intstr.FromInt32(c.Port)}}},
	}
	if firstAddress {
		service.Spec.ClusterIP = c.Range.Addr().Next().String()
	}
	return service
}

// Create comes before a server answers, so that no pod starts without the Service's variables.
func (c Config) Create(ctx context.Context, createIfMissing func(context.Context, catalog.Object) error) error {
	if err := createIfMissing(ctx, c.service(true)); !apierrors.IsInvalid(err) {
		return err
	}
	return createIfMissing(ctx, c.service(false))
}

type controller struct {
	Config
	state *cache.State
}

// New returns the controller.
func New(state *cache.State, config Config) reconcile.Controller { return controller{config, state} }

func (c controller) Watch(enqueue func(cache.Key)) {
	key := cache.Key{Namespace: metav1.NamespaceDefault, Name: Name}
	for _, kind := range []cache.Kind{c.state.Services, c.state.Endpoints, c.state.EndpointSlices} {
		kind.Observe(func(old, now cache.Object) {
			if cache.KeyOf(cache.Either(old, now)) == key {
				enqueue(key)
			}
		})
	}
	c.Servers.Subscribe(func() { enqueue(key) })
}

func (c controller) Plan(key cache.Key, _ time.Time, failure *reconcile.Failure) reconcile.Plan {
	service := c.state.Services.Get(key)
	if service == nil {
		return reconcile.Do(reconcile.Write{Verb: reconcile.Create, Object: c.service(failure == nil || !apierrors.IsInvalid(failure.Err))})
	}
	// It is somebody's own, from before the cluster had one.
	if len(service.Spec.Selector) > 0 {
		return reconcile.Plan{}
	}
	servers := c.Servers.All()
	return reconcile.Do(append(c.planEndpoints(key, servers), c.planSlice(key, servers)...)...)
}

func byPort(servers []netip.AddrPort) (ports []int32, addresses map[int32][]string) {
	addresses = map[int32][]string{}
	for _, server := range servers {
		addresses[int32(server.Port())] = append(addresses[int32(server.Port())], server.Addr().String())
	}
	return slices.Sorted(maps.Keys(addresses)), addresses
}

func (c controller) planEndpoints(key cache.Key, servers []netip.AddrPort) []reconcile.Write {
	stored := c.state.Endpoints.Get(key)
	next := &v1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	verb := reconcile.Create
	if stored != nil {
		verb = reconcile.Update
		stored.ObjectMeta.DeepCopyInto(&next.ObjectMeta)
		next.TypeMeta = stored.TypeMeta
	}
	next.Labels = labels.Merge(next.Labels, labels.Set{discoveryv1.LabelSkipMirror: "true"})
	ports, addresses := byPort(servers)
	for _, port := range ports {
		subset := v1.EndpointSubset{Ports: []v1.EndpointPort{{Name: portName, Port: port, Protocol: v1.ProtocolTCP}}}
		for _, address := range addresses[port] {
			subset.Addresses = append(subset.Addresses, v1.EndpointAddress{IP: address})
		}
		next.Subsets = append(next.Subsets, subset)
	}
	if apifield.Equal(next, stored) {
		return nil
	}
	return []reconcile.Write{{Verb: verb, Object: next}}
}

// planSlice keeps the one slice that programs look for by its name. A slice has one port, so it leaves out a server that listens on another than the leader.
func (c controller) planSlice(key cache.Key, servers []netip.AddrPort) []reconcile.Write {
	stored := c.state.EndpointSlices.Get(key)
	next := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, AddressType: discoveryv1.AddressTypeIPv4}
	verb := reconcile.Create
	if stored != nil {
		verb = reconcile.Update
		stored.ObjectMeta.DeepCopyInto(&next.ObjectMeta)
		next.TypeMeta = stored.TypeMeta
	}
	next.Labels = labels.Merge(next.Labels, labels.Set{discoveryv1.LabelServiceName: Name})
	next.Ports = []discoveryv1.EndpointPort{{Name: new(portName), Port: new(c.Port), Protocol: new(v1.ProtocolTCP)}}
	_, addresses := byPort(servers)
	for _, address := range addresses[c.Port] {
		next.Endpoints = append(next.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
	}
	if apifield.Equal(next, stored) {
		return nil
	}
	return []reconcile.Write{{Verb: verb, Object: next}}
}
