package lifecycle

import (
	"context"
	"runtime"
	"sync"
	"time"

	"berth/internal/agent/timeline"
)

// turnLimit ends the turn of a pod that is slow to start, as with a long pull or a hung call, so that it holds up no other.
const turnLimit = time.Second

// noticeableWait keeps a turn that came at once out of the timeline.
const noticeableWait = 50 * time.Millisecond

// turns let only a few pods at a time go from nothing to their first start. runc reads all of the node's mounts for
// each container, so in a rush the sandboxes of the pods that wait would slow down those ahead of them.
type turns chan struct{}

func newTurns() turns { return make(turns, 4*runtime.GOMAXPROCS(0)) }

// await returns the function that ends the turn.
func (t turns) await(ctx context.Context, limit time.Duration) (end func(), err error) {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	end = sync.OnceFunc(func() { <-t })
	time.AfterFunc(limit, end)
	return end, nil
}

func (w *worker) awaitTurn(ctx context.Context) (func(), error) {
	began := time.Now()
	end, err := w.turns.await(ctx, turnLimit)
	if err != nil {
		return nil, err
	}
	ended := time.Now()
	return func() {
		w.state.needsTurn, w.tasks.endTurn = false, end
		if key := (step{kind: stepTurn}).span(); ended.Sub(began) > noticeableWait {
			w.chronicle.Begin(key, began)
			w.chronicle.End(key, ended, timeline.Done, "many pods were starting")
		}
	}, nil
}
