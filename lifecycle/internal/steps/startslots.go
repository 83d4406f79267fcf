package steps

import (
	"context"
	"runtime"
	"sync"
	"time"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/explain"
)

const (
	// startSlotTimeout frees the slot of a pod that is slow to start, as with a long pull or a hung call.
	startSlotTimeout = time.Second
	// noticeableWait keeps a slot that came at once out of the timeline.
	noticeableWait = 50 * time.Millisecond
)

// StartSlots limit how many pods at a time go from nothing to their first start. runc reads all of the node's mounts
// for each container, so under load the sandboxes of the pods that wait would slow down those ahead of them.
type StartSlots chan struct{}

// NewStartSlots has a few slots for each processor.
func NewStartSlots() StartSlots { return make(StartSlots, 4*runtime.GOMAXPROCS(0)) }

// acquire returns the function that frees the slot, which may be called any number of times.
func (s StartSlots) acquire(ctx context.Context, timeout time.Duration) (release func(), err error) {
	select {
	case s <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	release = sync.OnceFunc(func() { <-s })
	time.AfterFunc(timeout, release)
	return release, nil
}

func awaitStartSlot(j *job) action {
	return func(ctx context.Context) (commit, error) {
		began := time.Now()
		release, err := j.StartSlots.acquire(ctx, startSlotTimeout)
		if err != nil {
			return nil, err
		}
		ended := time.Now()
		return func(done *completion) {
			done.progress.releaseStartSlot = release
			if ended.Sub(began) > noticeableWait {
				done.timeline.Begin(j.step, began)
				done.timeline.End(j.step, ended, explain.SpanEnd{Outcome: timeline.Done, Detail: "many pods were starting"})
			}
		}, nil
	}
}
