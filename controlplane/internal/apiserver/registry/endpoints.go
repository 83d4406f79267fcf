package registry

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/request"
)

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
