package cache

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Table holds the objects of one kind as they were at one revision. It moves only forward, and may lag behind other tables.
type Table[T Typed] struct {
	resource Resource
	// trim drops what no controller needs.
	trim func(T)
	// subscribers are added before the table is filled.
	subscribers []func(old, now T)

	mu      sync.RWMutex
	objects map[Key]T
	indexes map[term]map[Key]T
	version uint64
	removed bool
	// changed is closed and replaced at each change.
	changed chan struct{}
}

func newTable[T Typed](resource Resource) *Table[T] {
	return &Table[T]{resource: resource, objects: map[Key]T{}, indexes: map[term]map[Key]T{}, changed: make(chan struct{})}
}

// Subscribe has changed called after each change, in order, with nil for an object that was or is absent. It must not block.
func (t *Table[T]) Subscribe(changed func(old, now T)) {
	t.subscribers = append(t.subscribers, changed)
}

// Get returns nil for an absent object.
func (t *Table[T]) Get(key Key) T {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.objects[key]
}

// All is in the order of keys, like every list.
func (t *Table[T]) All() []T { return t.sorted(func() map[Key]T { return t.objects }) }

// InNamespace lists a namespace's objects.
func (t *Table[T]) InNamespace(namespace string) []T { return t.find(term{byNamespace, namespace}) }

// OwnedBy lists the objects that name an owner, whether or not as their controller.
func (t *Table[T]) OwnedBy(owner types.UID) []T { return t.find(term{byOwner, string(owner)}) }

// Uncontrolled lists a namespace's objects that could be adopted.
func (t *Table[T]) Uncontrolled(namespace string) []T { return t.find(term{uncontrolled, namespace}) }

// OnNode lists a node's pods, or with "" those that have no node.
func (t *Table[T]) OnNode(node string) []T { return t.find(term{byNode, node}) }

func (t *Table[T]) find(term term) []T { return t.sorted(func() map[Key]T { return t.indexes[term] }) }

func (t *Table[T]) sorted(pick func() map[Key]T) []T {
	t.mu.RLock()
	picked := pick()
	objects := slices.AppendSeq(make([]T, 0, len(picked)), maps.Values(picked))
	t.mu.RUnlock()
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// Put implements Kind.
func (t *Table[T]) Put(object Object) { t.apply(VersionOf(object), t.changeTo(object)) }

// Remove implements Kind.
func (t *Table[T]) Remove(last Object) { t.apply(VersionOf(last), change[T]{key: KeyOf(last)}) }

// Replace implements Kind. Readers see all of it at once, as a half-replaced table would be the state at no revision.
func (t *Table[T]) Replace(objects []Object, version uint64) {
	var changes []change[T]
	present := map[Key]bool{}
	for _, object := range objects {
		present[KeyOf(object)] = true
		var absent T
		if old := t.Get(KeyOf(object)); old == absent || old.GetResourceVersion() != object.GetResourceVersion() {
			changes = append(changes, t.changeTo(object))
		}
	}
	for _, old := range t.All() {
		if !present[KeyOf(old)] {
			changes = append(changes, change[T]{key: KeyOf(old)})
		}
	}
	t.apply(version, changes...)
}

type change[T Typed] struct {
	key      Key
	old, now T
}

func (t *Table[T]) changeTo(object Object) change[T] {
	// Managed fields take memory, and a write without them leaves them as they are.
	object.SetManagedFields(nil)
	if t.trim != nil {
		t.trim(object.(T))
	}
	return change[T]{key: KeyOf(object), now: object.(T)}
}

func (t *Table[T]) apply(version uint64, changes ...change[T]) {
	t.mu.Lock()
	if t.removed {
		t.mu.Unlock()
		return
	}
	for i := range changes {
		changes[i].old = t.objects[changes[i].key]
		t.store(changes[i])
	}
	t.version = max(t.version, version)
	close(t.changed)
	t.changed = make(chan struct{})
	t.mu.Unlock()
	var absent T
	for _, c := range changes {
		// A list can show another object under the same name. Subscribers hear of the two apart.
		if c.old != absent && c.now != absent && c.old.GetUID() != c.now.GetUID() {
			t.announce(c.old, absent)
			c.old = absent
		}
		if c.old != absent || c.now != absent {
			t.announce(c.old, c.now)
		}
	}
}

func (t *Table[T]) announce(old, now T) {
	for _, changed := range t.subscribers {
		changed(old, now)
	}
}

func (t *Table[T]) store(c change[T]) {
	var absent T
	if c.old != absent {
		for _, term := range termsOf(c.old) {
			delete(t.indexes[term], c.key)
			if len(t.indexes[term]) == 0 {
				delete(t.indexes, term)
			}
		}
		delete(t.objects, c.key)
	}
	if c.now != absent {
		for _, term := range termsOf(c.now) {
			if t.indexes[term] == nil {
				t.indexes[term] = map[Key]T{}
			}
			t.indexes[term][c.key] = c.now
		}
		t.objects[c.key] = c.now
	}
}

// remove empties the table without telling the subscribers, as the objects have not been deleted.
func (t *Table[T]) remove() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removed = true
	t.objects = nil
	t.indexes = nil
	close(t.changed)
}

// Removed implements Kind.
func (t *Table[T]) Removed() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.removed
}

// Version implements Kind.
func (t *Table[T]) Version() uint64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.version
}

// Await implements Kind.
func (t *Table[T]) Await(ctx context.Context, holds func() bool) error {
	for {
		t.mu.RLock()
		changed := t.changed
		removed := t.removed
		t.mu.RUnlock()
		if removed || holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
