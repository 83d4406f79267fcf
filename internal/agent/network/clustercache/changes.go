package clustercache

import "k8s.io/apimachinery/pkg/util/sets"

// Changes collects, for one reader, which Services have changed.
type Changes struct {
	cache *Cache
	// dirty is nil before the first Take. The cache's mutex guards it.
	dirty sets.Set[Key]
}

// Track returns Changes that must be stopped, as they would otherwise grow with every name that a Service ever had.
func (c *Cache) Track() *Changes {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes := &Changes{cache: c}
	c.trackers.Insert(changes)
	return changes
}

func (c *Cache) touch(service Key) {
	for changes := range c.trackers {
		if changes.dirty != nil {
			changes.dirty.Insert(service)
		}
	}
}

// Take returns the entries that have changed since its last call, or all, and the revision that they amount to.
func (c *Changes) Take(all bool) (entries []Entry, revision uint64) {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	if all || c.dirty == nil {
		c.dirty = c.dirty.Union(sets.KeySet(c.cache.services))
	}
	for key := range c.dirty {
		entries = append(entries, c.cache.entry(key))
	}
	c.dirty = sets.New[Key]()
	return entries, c.cache.revision
}

// Stop ends the collecting.
func (c *Changes) Stop() {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.cache.trackers.Delete(c)
}
