package endpoints

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type sliceController struct{ publisher }

// ForSlices returns the controller that lists each Service's pods in EndpointSlices. suffix gives the random end of a name.
func ForSlices(state *cache.State, suffix func() string) reconcile.Controller {
	return sliceController{publisher{state: state, manager: "endpointslice-controller.k8s.io", suffix: suffix, keepsEmpty: true}}
}

func (c sliceController) Watch(enqueue func(cache.Key)) {
	watchBackends(c.state, enqueue)
	c.watchSlices(enqueue)
	c.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if zoneOf(old) != zoneOf(now) {
			dueServicesOf(c.state, enqueue, c.state.Pods.OnNode(cache.Either(old, now).Name)...)
		}
	})
}

func (c sliceController) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	switch service := c.state.Services.Get(key); {
	case service == nil:
		// The collector deletes its slices.
		return reconcile.Plan{}
	case !selectsPods(service):
		return c.withdraw(service)
	default:
		return c.publish(workload.Owner{Object: service, Resource: c.state.Services.Resource()}, service, backendsOf(c.state, service))
	}
}
