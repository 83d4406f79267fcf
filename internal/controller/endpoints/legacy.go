//lint:file-ignore SA1019 Endpoints are deprecated and still served.

package endpoints

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

const (
	managedByLabel = "endpoints.kubernetes.io/managed-by"
	legacyManager  = "endpoint-controller"
	maxAddresses   = 1000
)

type legacyController struct{ state *cache.State }

// ForEndpoints returns the controller that lists each Service's pods in the Endpoints of its name.
func ForEndpoints(state *cache.State) reconcile.Controller { return legacyController{state} }

func (c legacyController) Watch(enqueue func(cache.Key)) {
	watchBackends(c.state, enqueue)
	cache.WatchNamespaceRemoval(c.state, c.state.Services, enqueue)
	c.state.Endpoints.Subscribe(func(old, now *v1.Endpoints) { enqueue(cache.KeyOf(cache.Either(old, now))) })
}

func (c legacyController) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	service := c.state.Services.Get(key)
	stored := c.state.Endpoints.Get(key)
	if service == nil && stored != nil && stored.DeletionTimestamp == nil && stored.Labels[managedByLabel] == legacyManager {
		return reconcile.Do(reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: c.state.Services.Named(key, "")}).
			Then(reconcile.Write{Verb: reconcile.Delete, Object: stored, Deletion: reconcile.Deletion{IfUnchanged: true}})
	}
	if !selectsPods(service) || stored == nil && c.state.NamespaceTerminating(key.Namespace) {
		return reconcile.Plan{}
	}
	verb := reconcile.Create
	desired := &v1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if stored != nil {
		verb = reconcile.Update
		desired.ObjectMeta = *stored.ObjectMeta.DeepCopy()
	}
	desired.Labels = labelsFor(service, service.Labels)
	desired.Labels[managedByLabel] = legacyManager
	delete(desired.Annotations, v1.EndpointsOverCapacity)
	var truncated bool
	desired.Subsets, truncated = truncate(subsetsOf(service, backendsOf(c.state, service)))
	if truncated {
		metav1.SetMetaDataAnnotation(&desired.ObjectMeta, v1.EndpointsOverCapacity, "truncated")
	}
	if stored != nil && maps.Equal(desired.Labels, stored.Labels) && maps.Equal(desired.Annotations, stored.Annotations) && equality.Semantic.DeepEqual(desired.Subsets, stored.Subsets) {
		return reconcile.Plan{}
	}
	return reconcile.Do(reconcile.Write{Verb: verb, Object: desired, Event: &reconcile.Event{About: service, FailureReason: "FailedToUpdateEndpoint"}})
}

// subsetsOf leaves terminating pods out, as Endpoints have no way to mark them.
func subsetsOf(service *v1.Service, backends groups) (subsets []v1.EndpointSubset) {
	for _, key := range backends.keys() {
		var subset v1.EndpointSubset
		for _, port := range backends[key].ports {
			subset.Ports = append(subset.Ports, v1.EndpointPort{Name: *port.Name, Port: *port.Port, Protocol: *port.Protocol, AppProtocol: port.AppProtocol})
		}
		for _, endpoint := range backends[key].endpoints {
			address := v1.EndpointAddress{
				IP:        endpoint.Addresses[0],
				Hostname:  ptr.Deref(endpoint.Hostname, ""),
				NodeName:  endpoint.NodeName,
				TargetRef: endpoint.TargetRef,
			}
			if *endpoint.Conditions.Ready {
				subset.Addresses = append(subset.Addresses, address)
			} else if !*endpoint.Conditions.Terminating {
				subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
			}
		}
		if len(subset.Ports) > 0 || len(service.Spec.Ports) == 0 {
			subsets = append(subsets, subset)
		}
	}
	return subsets
}

// truncate keeps ready addresses before others, and drops the subsets that have none.
func truncate(subsets []v1.EndpointSubset) (_ []v1.EndpointSubset, truncated bool) {
	capacity := maxAddresses
	fit := func(addresses *[]v1.EndpointAddress) {
		if len(*addresses) > capacity {
			*addresses = (*addresses)[:capacity]
			truncated = true
		}
		capacity -= len(*addresses)
	}
	for i := range subsets {
		fit(&subsets[i].Addresses)
	}
	for i := range subsets {
		fit(&subsets[i].NotReadyAddresses)
	}
	return slices.DeleteFunc(subsets, func(s v1.EndpointSubset) bool { return len(s.Addresses)+len(s.NotReadyAddresses) == 0 }), truncated
}
