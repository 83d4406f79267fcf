package lifecycle

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// crew is the workers by their pods' UIDs. Only the Manager's goroutine changes it, and any may read it.
type crew struct {
	mu      sync.Mutex
	workers map[types.UID]*worker
}

func newCrew() *crew { return &crew{workers: map[types.UID]*worker{}} }

func (c *crew) add(w *worker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers[w.uid] = w
}

func (c *crew) remove(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.workers, uid)
}

// of returns nil for a pod without a worker.
func (c *crew) of(uid types.UID) *worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.workers[uid]
}

func (c *crew) all() []*worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.workers))
}
