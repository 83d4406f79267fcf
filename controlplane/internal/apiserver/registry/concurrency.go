package registry

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/api/stall"
)

// How many of the nodes' writes are under way at once. Under load the rest wait, where they hold up no Lease and no
// administrator. Events have the lesser share, so that they wait for the pods and not the pods for them.
const (
	maxConcurrentPodStatuses = 16
	maxConcurrentEvents      = 2
)

// concurrencyLimit bounds the nodes' writes of one sort. The zero value bounds nothing.
type concurrencyLimit struct{ free *semaphore.Weighted }

func newConcurrencyLimit(count int64) concurrencyLimit {
	return concurrencyLimit{semaphore.NewWeighted(count)}
}

// run makes a write, and first waits for its turn if the caller is a node.
func (l concurrencyLimit) run(ctx context.Context, write func(context.Context) error) error {
	if _, isNode := authn.NodeFrom(ctx); isNode && l.free != nil {
		if err := l.free.Acquire(ctx, 1); err != nil {
			return fmt.Errorf("waiting to write: %w", err)
		}
		ctx, release := stall.Notify(ctx, func() { l.free.Release(1) })
		defer release()
		return write(ctx)
	}
	return write(ctx)
}
