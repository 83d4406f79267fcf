package node

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"berth/internal/mailbox"
	"berth/internal/netwatch"
)

// offlineAfter keeps the last address through the moment in which DHCP replaces it.
const offlineAfter = 5 * time.Second

// Address is the node's, which may come or change at any time unless it is fixed.
type Address struct {
	fixed   bool
	current atomic.Pointer[string]
}

// NewAddress looks for one unless the given one is valid.
func NewAddress(fixed netip.Addr) *Address {
	a := &Address{fixed: fixed.IsValid()}
	if !a.fixed {
		fixed = address()
	}
	a.current.Store(new(fixed.String()))
	return a
}

func (a *Address) String() string { return *a.current.Load() }

// Follow keeps it current, and calls changed after each change, until ctx ends.
func (a *Address) Follow(ctx context.Context, changed func(from, to string)) {
	if a.fixed {
		return
	}
	events := mailbox.NewSignal()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { netwatch.Follow(ctx, events) })
	var offline <-chan time.Time
	for {
		waited := false
		select {
		case <-ctx.Done():
			return
		case <-events:
		case <-offline:
			waited = true
		}
		last, found := a.String(), address()
		switch {
		case found.String() == last:
			offline = nil
		case found.IsLoopback() && !waited:
			if offline == nil {
				offline = time.After(offlineAfter)
			}
		default:
			offline = nil
			a.current.Store(new(found.String()))
			changed(last, found.String())
		}
	}
}
