package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"berth/internal/mailbox"
	"berth/runtime"
)

const (
	// stallAfter is how long a ping may take before the runtime shows as stalled.
	stallAfter = 2 * time.Second
	// pingFreshFor is how long one answer serves all who look.
	pingFreshFor = time.Second
)

// runtimePinger finds a frozen runtime, which breaks no stream and sends no event. It asks only when somebody looks.
// Whether the runtime is down, and the node not ready, stays the runtimeWatcher's decision.
type runtimePinger struct {
	node *node
	// recheck asks the runtimeWatcher for a listing.
	recheck mailbox.Signal
	// requests carry a channel that is closed once the status store is up to date.
	requests chan chan<- struct{}
}

func (p *runtimePinger) check(ctx context.Context) {
	// The limit is for a pinger that has stopped.
	ctx, cancel := context.WithTimeout(ctx, stallAfter+time.Second)
	defer cancel()
	done := make(chan struct{})
	select {
	case p.requests <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (p *runtimePinger) run(ctx context.Context) {
	var answered time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case done := <-p.requests:
			if time.Since(answered) < pingFreshFor {
				close(done)
				continue
			}
			p.awaitAnswer(ctx, done)
			answered = time.Now()
		}
	}
}

// awaitAnswer returns when the runtime has answered or refused. Once that is late, it keeps no request waiting.
func (p *runtimePinger) awaitAnswer(ctx context.Context, done chan<- struct{}) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		p.ping(ctx)
	}()
	select {
	case <-answered:
		close(done)
		return
	case <-time.After(stallAfter):
	}
	p.node.Status.SetRuntimeStall(fmt.Errorf("%s has not answered for over %s; it is frozen, or very busy", p.node.Runtime.Name(), stallAfter))
	defer p.node.Status.SetRuntimeStall(nil)
	close(done)
	for {
		select {
		case done := <-p.requests:
			close(done)
		case <-answered:
			return
		}
	}
}

// ping asks until a call ends by something other than its deadline.
func (p *runtimePinger) ping(ctx context.Context) {
	for ctx.Err() == nil {
		deadline := time.Now().Add(observeTimeout)
		bounded, cancel := context.WithDeadline(ctx, deadline)
		_, err := p.node.Runtime.Version(bounded)
		cancel()
		timedOut := err != nil && !time.Now().Before(deadline)
		if timedOut || errors.Is(err, runtime.ErrUnavailable) {
			p.recheck.Notify()
		}
		if !timedOut {
			return
		}
	}
}
