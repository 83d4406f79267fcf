package containerd

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/leases"
)

const (
	// labelLeaseOwner holds the root folder of the agent that took a lease.
	labelLeaseOwner = "io.berth.lease.owner"
	// leaseLife frees the layers of an agent that never returns.
	leaseLife = 24 * time.Hour
	// leaseTimeout is for ending leases. One that is missed goes at the next connection.
	leaseTimeout = 10 * time.Second
)

// leased keeps what work makes from containerd's collector while it runs.
// The client's own lease would outlast a cancelled call or a crash, and keep half an image for a day.
func (r *Runtime) leased(ctx context.Context, work func(context.Context) error) error {
	id := rand.Text()
	r.mu.Lock()
	r.leases.Insert(id)
	r.mu.Unlock()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTimeout)
		defer cancel()
		r.mu.Lock()
		r.leases.Delete(id)
		r.mu.Unlock()
		// Work that succeeds can leave something too: the layers of the image whose tag it took.
		_ = r.dropLease(ctx, id)
	}()
	_, err := r.client.LeasesService().Create(ctx, leases.WithID(id), leases.WithLabel(labelLeaseOwner, r.options.Owner.Root), leases.WithExpiration(leaseLife))
	if err != nil {
		return fmt.Errorf("taking a lease: %w", err)
	}
	return work(leases.WithLease(ctx, id))
}

// dropLease ends a lease and has what it kept collected now. Unless asked, containerd overlooks a lease that
// ends while its collector runs, and an idle node would keep half a layer.
func (r *Runtime) dropLease(ctx context.Context, id string) error {
	return ignoreNotFound(r.client.LeasesService().Delete(ctx, leases.Lease{ID: id}, leases.SynchronousDelete))
}

// collectLayersOf is for a removed container, which may have been the last to keep an image whose tag has moved on.
// containerd can overlook that removal as it does a lease's. After a failure, they go at its next collection.
func (r *Runtime) collectLayersOf(ctx context.Context, record containers.Container) {
	layers := record.Labels[labelKeepLayers]
	if layers == "" {
		return
	}
	if image, err := r.imageDetails(ctx, record.Image); err != nil || image.layers != layers {
		// Only the end of a lease or an image can ask for a collection.
		_ = r.leased(ctx, func(context.Context) error { return nil })
	}
}

// dropAbandonedLeases ends those that a crash of this agent or of containerd has left.
func (r *Runtime) dropAbandonedLeases(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	own, err := r.client.LeasesService().List(ctx, fmt.Sprintf("labels.%q==%q", labelLeaseOwner, r.options.Owner.Root))
	if err != nil {
		return fmt.Errorf("listing the leases: %w", err)
	}
	for _, lease := range own {
		r.mu.Lock()
		inUse := r.leases.Has(lease.ID)
		r.mu.Unlock()
		if inUse {
			continue
		}
		if err := r.dropLease(ctx, lease.ID); err != nil {
			return err
		}
	}
	return nil
}
