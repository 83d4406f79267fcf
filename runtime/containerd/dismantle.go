package containerd

import (
	"context"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
)

// Dismantle implements runtime.Dismantler. containerd refuses to delete a namespace that holds anything.
func (r *Runtime) Dismantle(ctx context.Context) error {
	if err := r.dropAbandonedLeases(ctx); err != nil {
		return ignoreNotFound(err)
	}
	// Deleting a lease is the way to have the unused layers collected now.
	lease, err := r.client.LeasesService().Create(ctx, leases.WithRandomID())
	if err == nil {
		err = r.client.LeasesService().Delete(ctx, lease, leases.SynchronousDelete)
	}
	if err == nil {
		err = r.client.NamespaceService().Delete(ctx, namespace)
	}
	if errdefs.IsFailedPrecondition(native(err)) {
		return nil
	}
	return ignoreNotFound(err)
}

// dropAbandonedLeases frees the layers of interrupted pulls and imports, which would stay for a day.
// While the namespace has containers, its leases may be another agent's.
func (r *Runtime) dropAbandonedLeases(ctx context.Context) error {
	if containers, err := r.client.ContainerService().List(ctx); err != nil || len(containers) > 0 {
		return err
	}
	abandoned, err := r.client.LeasesService().List(ctx)
	if err != nil {
		return err
	}
	for _, lease := range abandoned {
		if err := ignoreNotFound(r.client.LeasesService().Delete(ctx, lease)); err != nil {
			return err
		}
	}
	return nil
}
