package registry

import (
	"context"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/networking"
	"berth/internal/api/scheduling"
	"berth/internal/api/storage"
)

// PersistentVolume reads one from etcd.
func (r *Registry) PersistentVolume(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	return get[*v1.PersistentVolume](ctx, r.builtin(v1.Resource("persistentvolumes")), "", name)
}

// CreateBuiltInClasses adds those that are missing. One that an administrator has changed stays so.
func (r *Registry) CreateBuiltInClasses(ctx context.Context) error {
	existing, err := lookup.List[*storagev1.StorageClass](ctx, r, "", false)
	if err != nil {
		return err
	}
	if err := r.CreateIfMissing(ctx, storage.LocalPathClass(storage.DefaultClass(existing) == nil)); err != nil {
		return err
	}
	ingressClasses, err := lookup.List[*networkingv1.IngressClass](ctx, r, "", false)
	if err != nil {
		return err
	}
	if err := r.CreateIfMissing(ctx, networking.NewBuiltInClass(networking.DefaultClass(ingressClasses) == nil)); err != nil {
		return err
	}
	for _, name := range []string{scheduling.SystemClusterCritical, scheduling.SystemNodeCritical} {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Description: "For pods that a cluster or a node cannot do without."}
		class.Value, _ = scheduling.SystemPriority(name)
		if err := r.CreateIfMissing(ctx, class); err != nil {
			return err
		}
	}
	return nil
}
