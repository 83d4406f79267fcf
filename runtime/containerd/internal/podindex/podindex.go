// Package podindex remembers which containers each pod may have. Asked for a label, containerd reads every container of the node.
package podindex

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Mark is a moment in an Index's life. Take one before a call to the daemon: what has been added since then outlasts its answer.
type Mark uint64

// Index may list a container that is gone, and never lacks one that exists. Its zero value knows nothing.
type Index struct {
	mu    sync.Mutex
	now   Mark
	added map[types.UID]map[string]Mark
	// followers counts the subscriptions that add each new container.
	followers int
}

// Mark returns the present.
func (x *Index) Mark() Mark {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.now++
	return x.now
}

// Add notes a container that may exist.
func (x *Index) Add(pod types.UID, id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.added == nil {
		x.added = map[types.UID]map[string]Mark{}
	}
	if x.added[pod] == nil {
		x.added[pod] = map[string]Mark{}
	}
	x.added[pod][id] = x.now
}

// Drop forgets a container that was found gone after the mark.
func (x *Index) Drop(pod types.UID, id string, since Mark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.added[pod][id] < since {
		delete(x.added[pod], id)
	}
	if len(x.added[pod]) == 0 {
		delete(x.added, pod)
	}
}

// Sweep forgets all that has not been added since the mark. Call it after adding a full listing.
func (x *Index) Sweep(since Mark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	maps.DeleteFunc(x.added, func(_ types.UID, ids map[string]Mark) bool {
		maps.DeleteFunc(ids, func(_ string, at Mark) bool { return at < since })
		return len(ids) == 0
	})
}

// Follow vouches that all containers have been added and each new one will be, until the returned function is called.
func (x *Index) Follow() (end func()) {
	count := func(change int) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.followers += change
	}
	count(1)
	return func() { count(-1) }
}

// Of lists a pod's containers. Unless complete, the daemon must be asked.
func (x *Index) Of(pod types.UID) (ids []string, complete bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Sorted(maps.Keys(x.added[pod])), x.followers > 0
}
