package snapshot

import (
	"context"
	"slices"
	"sync"

	"berth/internal/mailbox"
)

// Refreshes are the requests that a source be read anew.
type Refreshes struct {
	// Wanted is ready when one has come.
	Wanted mailbox.Signal

	mu      sync.Mutex
	waiting []chan struct{}
}

// NewRefreshes has none.
func NewRefreshes() *Refreshes { return &Refreshes{Wanted: mailbox.NewSignal()} }

// Ask returns once a reading that began after the call has been published.
func (r *Refreshes) Ask(ctx context.Context) error {
	done := make(chan struct{})
	r.mu.Lock()
	r.waiting = append(r.waiting, done)
	r.mu.Unlock()
	r.Wanted.Notify()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Begin comes before a reading. The function that it returns answers the requests so far, and need not be called.
func (r *Refreshes) Begin() (published func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := len(r.waiting)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, done := range r.waiting[:count] {
			close(done)
		}
		r.waiting = slices.Delete(r.waiting, 0, count)
	}
}
