package registry

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
)

// renewalTimeout is how long a new cache may take to fill. The old one serves meanwhile.
const renewalTimeout = time.Minute

// watchCache is the library's, bounded by bytes. That one cannot drop its history, so one whose history is over its
// budget gives way to a new one. Its watches then end, and those that cannot resume list again.
type watchCache struct {
	// Interface is the store in etcd, for the calls in which the cache has no part.
	storage.Interface
	// name differs from that of every other cache.
	name        string
	config      cacher.Config
	current     atomic.Pointer[cacheGeneration]
	generations int

	// mu is held while the budget is checked and the cache replaced.
	mu     sync.Mutex
	ctx    context.Context
	cancel context.CancelFunc
}

type cacheGeneration struct {
	*cacher.CacheDelegator
	cache   *cacher.Cacher
	feed    *feed
	history historyMeter
}

func (g *cacheGeneration) stop() {
	g.feed.end()
	g.Stop()
	g.cache.Stop()
}

// newWatchCache returns before the cache is filled.
func newWatchCache(name string, config cacher.Config) (*watchCache, error) {
	c := &watchCache{Interface: config.Storage, name: name, config: config}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	first, err := c.newGeneration()
	if err != nil {
		c.cancel()
		return nil, err
	}
	c.current.Store(first)
	return c, nil
}

func (c *watchCache) newGeneration() (*cacheGeneration, error) {
	g := &cacheGeneration{}
	c.generations++
	config := c.config
	g.feed = newFeed(paceWatches(ownStream{noSizeEstimates{c.Interface}, fmt.Sprint(c.name, "/", c.generations)}))
	config.Storage = g.feed
	// The cache calls this once for each object that it takes in.
	config.GetAttrsFunc = func(object runtime.Object) (labels.Set, fields.Set, error) {
		if g.history.add(sizeOf(object), time.Now()) {
			go c.enforceBudget()
		}
		return c.config.GetAttrsFunc(object)
	}
	var err error
	g.cache, err = cacher.NewCacherFromConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the watch cache: %w", err)
	}
	g.CacheDelegator = cacher.NewCacheDelegator(g.cache, c.Interface)
	return g, nil
}

// enforceBudget gives up while etcd is away. The history does not grow then, and later writes call it again.
func (c *watchCache) enforceBudget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(c.ctx, renewalTimeout)
	defer cancel()
	old := c.current.Load()
	if ctx.Err() != nil || !c.isOverBudget(ctx, old) {
		return
	}
	next, err := c.newGeneration()
	if err != nil {
		return
	}
	if next.cache.Wait(ctx) != nil {
		next.stop()
		return
	}
	c.current.Store(next)
	old.stop()
}

func (c *watchCache) isOverBudget(ctx context.Context, g *cacheGeneration) bool {
	if g.history.held() <= baseHistoryBytes {
		return false
	}
	list := c.config.NewListFunc()
	if g.cache.GetList(ctx, c.config.ResourcePrefix, storage.ListOptions{ResourceVersion: "0", Recursive: true, Predicate: storage.Everything}, list) != nil {
		return false
	}
	bytes := 0
	err := meta.EachListItem(list, func(object runtime.Object) error {
		bytes += sizeOf(object)
		return nil
	})
	return err == nil && g.history.held() > historyBudget(meta.LenList(list), bytes)
}

func (c *watchCache) awaitFilled(ctx context.Context) error {
	return c.read(func(g *cacheGeneration) error { return g.cache.Wait(ctx) })
}

func (c *watchCache) stop() {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.Load().stop()
}

// read repeats a call whose cache was replaced under it.
func (c *watchCache) read(call func(*cacheGeneration) error) error {
	g := c.current.Load()
	err := call(g)
	if next := c.current.Load(); err != nil && next != g {
		return call(next)
	}
	return err
}

func (c *watchCache) Get(ctx context.Context, key string, options storage.GetOptions, into runtime.Object) error {
	return c.read(func(g *cacheGeneration) error { return g.Get(ctx, key, options, into) })
}

func (c *watchCache) GetList(ctx context.Context, key string, options storage.ListOptions, into runtime.Object) error {
	return c.read(func(g *cacheGeneration) error { return g.GetList(ctx, key, options, into) })
}

func (c *watchCache) Watch(ctx context.Context, key string, options storage.ListOptions) (stream watch.Interface, err error) {
	err = c.read(func(g *cacheGeneration) (err error) {
		stream, err = g.Watch(ctx, key, options)
		return err //nolint:wrapcheck // The library reads the error by its type.
	})
	return stream, err
}

//nolint:wrapcheck // The library reads the error by its type.
func (c *watchCache) GuaranteedUpdate(ctx context.Context, key string, into runtime.Object, ignoreNotFound bool, preconditions *storage.Preconditions,
	update storage.UpdateFunc, cached runtime.Object) error {
	return c.current.Load().GuaranteedUpdate(ctx, key, into, ignoreNotFound, preconditions, update, cached)
}

//nolint:wrapcheck // The library reads the error by its type.
func (c *watchCache) Delete(ctx context.Context, key string, into runtime.Object, preconditions *storage.Preconditions, validate storage.ValidateObjectFunc,
	cached runtime.Object, options storage.DeleteOptions) error {
	return c.current.Load().Delete(ctx, key, into, preconditions, validate, cached, options)
}

func (c *watchCache) ReadinessCheck() error {
	return c.read(func(g *cacheGeneration) error { return g.ReadinessCheck() })
}

// noSizeEstimates keeps the store in etcd from holding on to the first cache. Nothing reads those estimates.
type noSizeEstimates struct{ storage.Interface }

func (noSizeEstimates) EnableResourceSizeEstimation(storage.KeysFunc) error { return nil }
