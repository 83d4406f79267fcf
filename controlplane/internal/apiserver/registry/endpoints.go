package registry

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

const deleteEndpointsTimeout = 10 * time.Second

// Service reads a Service from etcd.
func (r *Registry) Service(ctx context.Context, namespace, name string) (*v1.Service, error) {
	return get[*v1.Service](ctx, r.builtin(v1.Resource("services")), namespace, name)
}

// EndpointSlicesOf returns the newest slices of a Service, which the caller must not change.
func (r *Registry) EndpointSlicesOf(ctx context.Context, namespace, service string) ([]discoveryv1.EndpointSlice, error) {
	options := &internalversion.ListOptions{LabelSelector: labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service})}
	list, err := r.builtin(discoveryv1.Resource("endpointslices")).List(request.WithNamespace(ctx, namespace), options)
	if err != nil {
		return nil, fmt.Errorf("listing the EndpointSlices of Service %s: %w", service, err)
	}
	return list.(*discoveryv1.EndpointSliceList).Items, nil
}

func (r *Registry) extendServices(services *store) {
	services.allocate = r.allocateService
	services.AfterDelete = func(deleted runtime.Object, options *metav1.DeleteOptions) {
		if len(options.DryRun) == 0 {
			r.deleteEndpointsOf(deleted.(*v1.Service))
		}
	}
}

// deleteEndpointsOf also takes Endpoints that a client wrote. The controller cannot tell those from ones that wait for their Service.
func (r *Registry) deleteEndpointsOf(service *v1.Service) {
	ctx, cancel := context.WithTimeout(request.WithNamespace(context.Background(), service.Namespace), deleteEndpointsTimeout)
	defer cancel()
	_, _, err := r.builtin(v1.Resource("endpoints")).Delete(ctx, service.Name, rest.ValidateAllObjectFunc, &metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		utilruntime.HandleErrorWithContext(ctx, err, "cannot delete the Endpoints of a deleted Service", "namespace", service.Namespace, "name", service.Name)
	}
}
