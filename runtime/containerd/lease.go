package containerd

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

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
func (r *Runtime) leased(ctx context.Context, work func(context.Context) error) (err error) {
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
		if err != nil {
			_ = r.dropLease(ctx, id)
			return
		}
		// Work that succeeded leaves nothing that is worth waiting for the collector.
		_ = r.client.LeasesService().Delete(ctx, leases.Lease{ID: id})
	}()
	_, err = r.client.LeasesService().Create(ctx, leases.WithID(id), leases.WithLabel(labelLeaseOwner, r.options.Owner.Root), leases.WithExpiration(leaseLife))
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
