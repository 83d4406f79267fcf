package services

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/clustercache"
)

// InFlight lets a connection that was sent to the pod at the last moment deliver its request. Many servers drop one that comes after their signal.
const InFlight = 200 * time.Millisecond

// Gate is the revision of the EndpointSlices that the node's rules have reached.
type Gate struct {
	mu       sync.Mutex
	revision uint64
	moved    chan struct{}
}

func (g *Gate) set(revision uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.revision = revision
	if g.moved != nil {
		close(g.moved)
		g.moved = nil
	}
}

// Await returns once the rules have reached a revision.
func (g *Gate) Await(ctx context.Context, revision uint64) error {
	for {
		g.mu.Lock()
		if g.moved == nil {
			g.moved = make(chan struct{})
		}
		reached, moved := g.revision >= revision, g.moved
		g.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AwaitUnrouted returns the revision as of which a pod gets no new connections that another could take.
func AwaitUnrouted(ctx context.Context, cache *clustercache.Cache, uid types.UID) (uint64, error) {
	for {
		moved := cache.Moved()
		if _, routed, revision := cache.Backing(uid); !routed {
			return revision, nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
