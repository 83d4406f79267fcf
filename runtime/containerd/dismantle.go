package containerd

import (
	"context"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
)

// Dismantle implements runtime.Runtime. containerd refuses to delete a namespace that holds anything.
func (r *Runtime) Dismantle(ctx context.Context) error {
	if err := r.cgroups.Dismantle(ctx); err != nil {
		return err
	}
	if err := r.dropAbandonedLeases(ctx); err != nil {
		return ignoreNotFound(err)
	}
	// Deleting a lease is the way to have the unused layers collected now.
	lease, err := r.client.LeasesService().Create(ctx, leases.WithRandomID())
	if err == nil {
		err = r.dropLease(ctx, lease.ID)
	}
	if err == nil {
		err = r.client.NamespaceService().Delete(ctx, namespace)
	}
	if errdefs.IsFailedPrecondition(native(err)) {
		return nil
	}
	return ignoreNotFound(err)
}
