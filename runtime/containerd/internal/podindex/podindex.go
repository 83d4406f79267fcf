// Package podindex remembers which containers each pod may have. Asked for a label, containerd reads every container of the node.
package podindex

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Mark is a moment in a Roster's life. Take one before a call to the daemon: what has been added since then outlasts its answer.
type Mark uint64

// Roster may list a container that is gone, and never lacks one that exists. Its zero value knows nothing.
type Roster struct {
	mu    sync.Mutex
	now   Mark
	added map[types.UID]map[string]Mark
	// followers counts the subscriptions that add each new container.
	followers int
}

// Mark returns the present.
func (r *Roster) Mark() Mark {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now++
	return r.now
}

// Add notes a container that may exist.
func (r *Roster) Add(pod types.UID, id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.added == nil {
		r.added = map[types.UID]map[string]Mark{}
	}
	if r.added[pod] == nil {
		r.added[pod] = map[string]Mark{}
	}
	r.added[pod][id] = r.now
}

// Drop forgets a container that was found gone after the mark.
func (r *Roster) Drop(pod types.UID, id string, since Mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.added[pod][id] < since {
		delete(r.added[pod], id)
	}
	if len(r.added[pod]) == 0 {
		delete(r.added, pod)
	}
}

// Sweep forgets all that has not been added since the mark. Call it after adding a full listing.
func (r *Roster) Sweep(since Mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.added, func(_ types.UID, ids map[string]Mark) bool {
		maps.DeleteFunc(ids, func(_ string, at Mark) bool { return at < since })
		return len(ids) == 0
	})
}

// Follow vouches that all containers have been added and each new one will be, until the returned function is called.
func (r *Roster) Follow() (end func()) {
	count := func(change int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.followers += change
	}
	count(1)
	return func() { count(-1) }
}

// Of lists a pod's containers. Unless complete, the daemon must be asked.
func (r *Roster) Of(pod types.UID) (ids []string, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.added[pod])), r.followers > 0
}
