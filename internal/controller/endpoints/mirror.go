//lint:file-ignore SA1019 Endpoints are deprecated and still served.

package endpoints

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type mirrorController struct{ publisher }

// ForMirroring returns the controller that copies the Endpoints of a Service without a selector to EndpointSlices.
func ForMirroring(state *cache.State, suffix func() string) reconcile.Controller {
	return mirrorController{publisher{state: state, manager: "endpointslicemirroring-controller.k8s.io", suffix: suffix}}
}

func (c mirrorController) Watch(enqueue func(cache.Key)) {
	c.state.Services.Subscribe(func(old, now *v1.Service) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	c.state.Endpoints.Subscribe(func(old, now *v1.Endpoints) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	c.watchSlices(enqueue)
}

func (c mirrorController) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	switch service, source := c.state.Services.Get(key), c.state.Endpoints.Get(key); {
	case source == nil:
		// The collector deletes its slices.
		return reconcile.Plan{}
	case service == nil || len(service.Spec.Selector) > 0 || service.Spec.Type == v1.ServiceTypeExternalName || source.Labels[discoveryv1.LabelSkipMirror] == "true":
		return c.withdraw(source)
	default:
		return c.publish(workload.Owner{Object: source, Resource: c.state.Endpoints.Resource()}, service, mirrored(source))
	}
}

func mirrored(source *v1.Endpoints) groups {
	desired := groups{}
	for _, subset := range source.Subsets {
		var ports []discoveryv1.EndpointPort
		for _, port := range subset.Ports {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
		}
		add := func(addresses []v1.EndpointAddress, ready bool) {
			for _, address := range addresses {
				family := discoveryv1.AddressTypeIPv4
				if strings.Contains(address.IP, ":") {
					family = discoveryv1.AddressTypeIPv6
				}
				desired.add(family, ports, discoveryv1.Endpoint{
					Addresses:  []string{address.IP},
					Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &ready, Terminating: new(false)},
					Hostname:   unlessEmpty(address.Hostname),
					NodeName:   address.NodeName,
					TargetRef:  address.TargetRef,
				})
			}
		}
		add(subset.Addresses, true)
		add(subset.NotReadyAddresses, false)
	}
	return desired
}
