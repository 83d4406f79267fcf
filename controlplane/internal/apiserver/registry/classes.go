package registry

import (
	"context"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/scheduling"
	"berth/internal/api/storage"
)

func storageClasses() schema.GroupResource { return storagev1.Resource("storageclasses") }

func priorityClasses() schema.GroupResource { return schedulingv1.Resource("priorityclasses") }

// StorageClass reads one from etcd.
func (r *Registry) StorageClass(ctx context.Context, name string) (*storagev1.StorageClass, error) {
	return get[*storagev1.StorageClass](ctx, r.builtin(storageClasses()), "", name)
}

// CachedStorageClasses may be out of date, and the caller must not change them.
func (r *Registry) CachedStorageClasses(ctx context.Context) ([]*storagev1.StorageClass, error) {
	return listAt[*storagev1.StorageClass](ctx, r.builtin(storageClasses()), metav1.NamespaceAll, false)
}

// PriorityClass asks etcd only for one that the cache lacks. The caller must not change it.
func (r *Registry) PriorityClass(ctx context.Context, name string) (*schedulingv1.PriorityClass, error) {
	if class, err := cached[*schedulingv1.PriorityClass](ctx, r.builtin(priorityClasses()), "", name); err == nil {
		return class, nil
	}
	return get[*schedulingv1.PriorityClass](ctx, r.builtin(priorityClasses()), "", name)
}

// PriorityClasses come from the cache, which with current first catches up with etcd. The caller must not change them.
func (r *Registry) PriorityClasses(ctx context.Context, current bool) ([]*schedulingv1.PriorityClass, error) {
	return listAt[*schedulingv1.PriorityClass](ctx, r.builtin(priorityClasses()), metav1.NamespaceAll, current)
}

// RuntimeClass reads one from etcd.
func (r *Registry) RuntimeClass(ctx context.Context, name string) (*nodev1.RuntimeClass, error) {
	return get[*nodev1.RuntimeClass](ctx, r.builtin(nodev1.Resource("runtimeclasses")), "", name)
}

// PersistentVolume reads one from etcd.
func (r *Registry) PersistentVolume(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	return get[*v1.PersistentVolume](ctx, r.builtin(v1.Resource("persistentvolumes")), "", name)
}

// CreateBuiltInClasses adds those that are missing. One that an administrator has changed stays so.
func (r *Registry) CreateBuiltInClasses(ctx context.Context) error {
	existing, err := r.CachedStorageClasses(ctx)
	if err != nil {
		return err
	}
	if err := r.CreateIfMissing(ctx, storage.LocalPathClass(storage.DefaultClass(existing) == nil)); err != nil {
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
