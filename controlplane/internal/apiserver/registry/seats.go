package registry

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// How many of the nodes' writes are under way at once. In a rush the rest wait, where they hold up no Lease and no
// administrator. Events have the lesser share, so that they wait for the pods and not the pods for them.
const statusSeats, eventSeats = 16, 2

// seats bound the writes of one sort. The zero value bounds nothing.
type seats struct{ free *semaphore.Weighted }

func newSeats(count int64) seats { return seats{semaphore.NewWeighted(count)} }

func (s seats) during(ctx context.Context, write func() error) error {
	if s.free != nil {
		if err := s.free.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.free.Release(1)
	}
	return write()
}

// forNode returns the seats if the caller is a node.
func (s *store) forNode(ctx context.Context, bounded seats) seats {
	if s.isNode(ctx) {
		return bounded
	}
	return seats{}
}
