package localnet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/services"
	"berth/internal/backoff"
)

// DrainLimit is how long Drain may take for a pod. It is 0 for one that backs no Service.
func (n *Network) DrainLimit(uid types.UID) time.Duration {
	if listed, _, _ := n.cache.Backing(uid); !listed {
		return 0
	}
	return n.DrainTimeout
}

// Drain returns once a pod that is deleted or no longer ready gets no new connections.
func (n *Network) Drain(ctx context.Context, uid types.UID) error {
	revision, err := services.AwaitUnrouted(ctx, n.cache, uid)
	if err != nil || n.applied.Await(ctx, revision) != nil {
		return errors.New("the node's rules may still send it connections")
	}
	// The end of ctx only shortens this.
	_ = backoff.Wait(ctx, services.InFlight)
	return nil
}

// AwaitRules returns once the rules are those of the endpoints as they are now.
func (n *Network) AwaitRules(ctx context.Context) error {
	if !n.Started() {
		return nil
	}
	select {
	case <-n.programmed:
	case <-ctx.Done():
	}
	_, _, revision := n.cache.Backing("")
	if err := n.applied.Await(ctx, revision); err != nil {
		return fmt.Errorf("waiting for the node's rules for Services: %w", err)
	}
	return nil
}
