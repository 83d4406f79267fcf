package lifecycle

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/mailbox"
	"berth/lifecycle/internal/plan"
)

// inbox is the part of a worker that other goroutines use. Nothing that is sent to it blocks.
type inbox struct {
	updates     mailbox.Box[podUpdate]
	evictions   mailbox.Box[plan.Eviction]
	lostVolumes mailbox.Box[plan.VolumeLost]
	debug       debugSessions
	// changed has the pod observed again.
	changed mailbox.Signal
	// retry resets the back-off of the steps that have failed.
	retry   mailbox.Signal
	restart mailbox.Signal
	// progressed comes from a step under way that has something new to show, and from a debug session.
	progressed mailbox.Signal
	// freed tells the eviction manager that the pod is over, and holds nothing more that it could free.
	freed atomic.Bool
}

func newInbox() *inbox {
	progressed := mailbox.NewSignal()
	return &inbox{
		updates:     mailbox.New[podUpdate](),
		evictions:   mailbox.New[plan.Eviction](),
		lostVolumes: mailbox.New[plan.VolumeLost](),
		debug:       debugSessions{changed: progressed},
		changed:     mailbox.NewSignal(),
		retry:       mailbox.NewSignal(),
		restart:     mailbox.NewSignal(),
		progressed:  progressed,
	}
}

// workers has each worker's inbox by its pod's UID. Only the Manager's goroutine changes it, and any may read it.
type workers struct {
	mu    sync.Mutex
	byUID map[types.UID]*inbox
}

func newWorkers() *workers { return &workers{byUID: map[types.UID]*inbox{}} }

func (w *workers) add(uid types.UID, inbox *inbox) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byUID[uid] = inbox
}

// remove is for a worker that has exited, whose pod holds nothing. If that pod comes back, it gets another inbox.
func (w *workers) remove(uid types.UID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byUID[uid].freed.Store(true)
	delete(w.byUID, uid)
}

// get returns nil for a pod without a worker.
func (w *workers) get(uid types.UID) *inbox {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byUID[uid]
}

func (w *workers) has(uid types.UID) bool { return w.get(uid) != nil }

func (w *workers) all() []*inbox {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.byUID))
}
