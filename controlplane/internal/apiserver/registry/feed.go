package registry

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// feed is a cache's store, whose watches can be ended from outside. The library's cache never finishes
// stopping if it is still taking in more events than its queue holds.
type feed struct {
	storage.Interface
	ended  context.Context
	cancel context.CancelFunc
	// mu orders the start of a watch and the end of the feed.
	mu      sync.Mutex
	watches sync.WaitGroup
}

func newFeed(store storage.Interface) *feed {
	f := &feed{Interface: store}
	f.ended, f.cancel = context.WithCancel(context.Background())
	return f
}

// Watch is silent once the feed has ended, as the cache would log an error.
func (f *feed) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	if !f.admit() {
		return watch.NewProxyWatcher(nil), nil
	}
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(f.ended, cancel)
	release := sync.OnceFunc(func() {
		detach()
		cancel()
		f.watches.Done()
	})
	stream, err := f.Interface.Watch(ctx, key, options)
	if err != nil {
		release()
		return nil, err //nolint:wrapcheck // The library reads the error by its type.
	}
	return fedWatch{stream, release}, nil
}

func (f *feed) admit() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended.Err() != nil {
		return false
	}
	f.watches.Add(1)
	return true
}

// end returns when the cache has let go of its watch, and so has taken in its last event.
func (f *feed) end() {
	f.mu.Lock()
	f.cancel()
	f.mu.Unlock()
	f.watches.Wait()
}

type fedWatch struct {
	watch.Interface
	release func()
}

func (w fedWatch) Stop() {
	w.Interface.Stop()
	w.release()
}
