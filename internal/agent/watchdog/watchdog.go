// Package watchdog tells whether a program's loops make progress.
package watchdog

import (
	"context"
	"slices"
	"sync"
	"time"

	"berth/internal/mailbox"
)

// Loops are those that must answer pings. The zero value is ready to use, and nil watches nothing.
type Loops struct {
	mu    sync.Mutex
	loops map[*Loop]struct{}
}

// Loop is one loop's end of the watch.
type Loop struct {
	// Pings must be received from wherever the loop waits. That is its answer.
	Pings mailbox.Signal

	owner   *Loops
	name    string
	timeout time.Duration
	pinged  time.Time
}

// Add watches a loop until it calls Leave. timeout is how long the deadlines of its calls let it be away from its wait.
func (l *Loops) Add(name string, timeout time.Duration) *Loop {
	loop := &Loop{Pings: mailbox.NewSignal(), owner: l, name: name, timeout: timeout}
	if l == nil {
		return loop
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loops == nil {
		l.loops = map[*Loop]struct{}{}
	}
	l.loops[loop] = struct{}{}
	return loop
}

// Ping names the loops whose answer to an earlier ping is overdue, and pings those that have answered.
func (l *Loops) Ping(now time.Time) (stuck []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for loop := range l.loops {
		if len(loop.Pings) == 0 {
			loop.pinged = now
			loop.Pings.Notify()
		} else if now.Sub(loop.pinged) > loop.timeout {
			stuck = append(stuck, loop.name)
		}
	}
	slices.Sort(stuck)
	return stuck
}

// Leave ends the watch.
func (l *Loop) Leave() {
	if l.owner != nil {
		l.owner.mu.Lock()
		defer l.owner.mu.Unlock()
		delete(l.owner.loops, l)
	}
}

// Wait answers pings until the signal comes, the time is up or ctx ends. The signal may be nil. It returns ctx's error.
func (l *Loop) Wait(ctx context.Context, signal <-chan struct{}, limit time.Duration) error {
	for alarm := time.After(limit); ; {
		select {
		case <-l.Pings:
			continue
		case <-signal:
		case <-alarm:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}
