package registry

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/allocator"
	"berth/internal/api/catalog"
)

// Ranges are what Services and Nodes draw from.
type Ranges struct {
	Services, Pods   netip.Prefix
	NodePorts        utilnet.PortRange
	NodePrefixLength int
}

func (r *Registry) allocateService(ctx context.Context, object, old runtime.Object) error {
	service := object.(*v1.Service)
	ports := r.config.Ranges.NodePorts
	if old != nil && equality.Semantic.DeepEqual(service.Spec, old.(*v1.Service).Spec) {
		return nil
	}
	ranges := allocator.ServiceRanges{
		ClusterIPs:    r.config.Ranges.Services,
		FirstNodePort: int32(ports.Base),
		LastNodePort:  int32(ports.Base + ports.Size - 1),
	}
	return allocateAmong(ctx, r.config.Etcd, r.builtin(v1.Resource("services")), service, ranges, allocator.Service)
}

func (r *Registry) allocateNode(ctx context.Context, object, old runtime.Object) error {
	node := object.(*v1.Node)
	if old != nil && slices.Equal(node.Spec.PodCIDRs, old.(*v1.Node).Spec.PodCIDRs) {
		return nil
	}
	ranges := allocator.PodRanges{Cluster: r.config.Ranges.Pods, NodeBits: r.config.Ranges.NodePrefixLength}
	return allocateAmong(ctx, r.config.Etcd, r.builtin(v1.Resource("nodes")), node, ranges, allocator.PodCIDR)
}

// allocateAmong gives an object what no stored one holds. The objects are the only record, so nothing can leak
// or need repair. The guard keeps out every other allocation, also another server's, until the object is written.
func allocateAmong[T catalog.Object, Ranges any](ctx context.Context, client *etcd.Client, from *store, object T, ranges Ranges,
	choose func(T, Ranges, []T) field.ErrorList) error {
	resource := from.resource.StoragePath()
	if _, err := etcd.GuardOf(ctx).Exclusive(ctx, client, resource); err != nil {
		return err
	}
	list := from.NewList()
	if err := from.uncached.GetList(ctx, "/"+resource, storage.ListOptions{Recursive: true, Predicate: storage.Everything}, list); err != nil {
		return fmt.Errorf("listing the %s to allocate among: %w", resource, err)
	}
	var stored []T
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		stored = append(stored, item.(T))
		return nil
	}); err != nil {
		return fmt.Errorf("reading the list of %s: %w", resource, err)
	}
	switch errs := choose(object, ranges, stored); {
	case len(errs) == 0:
		return nil
	case errs[0].Type == field.ErrorTypeInternal:
		return apierrors.NewInternalError(errors.New(errs[0].Detail))
	default:
		return apierrors.NewInvalid(from.resource.GroupKind(), object.GetName(), errs)
	}
}
