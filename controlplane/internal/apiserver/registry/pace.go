package registry

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

const watchesApart = 500 * time.Millisecond

// pacedWatches spaces out a cache's watches of etcd. While etcd has no leader, each fails at once with a line
// in the log, and the cache would try again without a pause for 30 s.
type pacedWatches struct {
	storage.Interface
	turns *rate.Limiter
}

// paceWatches lets the first watch and its first retry begin at once.
func paceWatches(store storage.Interface) pacedWatches {
	return pacedWatches{store, rate.NewLimiter(rate.Every(watchesApart), 2)}
}

func (s pacedWatches) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	if err := s.turns.Wait(ctx); err != nil {
		return nil, fmt.Errorf("waiting to watch etcd: %w", err)
	}
	return s.Interface.Watch(ctx, key, options) //nolint:wrapcheck // It only passes the call on.
}
