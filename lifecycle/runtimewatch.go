package lifecycle

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/lifecycle/internal/steps"
	"berth/runtime"
	"berth/status"
)

// listing is a full list of the node's pods, or the reason why there is none.
type listing struct {
	pods []runtime.PodLabels
	// traces are the pods that have a folder or an address.
	traces []types.UID
	// err is nil or an outage.
	err error
}

// outage is the runtime's failure as a value, so that one which repeats compares equal and wakes no worker.
type outage string

func (o outage) Error() string { return string(o) }

// runtimeWatcher passes the runtime's events to the workers, and its listings to the Manager.
type runtimeWatcher struct {
	node    *node
	workers *workers
	// recheck asks for a listing, after a worker could not reach the runtime.
	recheck mailbox.Signal
	// connected is closed once the runtime has answered.
	connected chan struct{}
}

// run subscribes, lists and follows, and starts over whenever that breaks.
func (w *runtimeWatcher) run(ctx context.Context, report func(listing)) {
	reconnect := backoff.Policy{Start: 50 * time.Millisecond, Max: time.Second}
	markConnected := sync.OnceFunc(func() { close(w.connected) })
	loop := w.node.Loops.Add("runtime events", steps.CallTimeout)
	defer loop.Leave()
	failures := 0
	for {
		err := w.follow(ctx, loop, func(found listing) {
			failures = 0
			markConnected()
			if changed := w.node.Status.SetHealth(status.RuntimeCheck, nil); changed {
				w.node.Log.Info("connected to the container runtime", "runtime", w.node.Runtime.Name())
			}
			report(found)
		})
		if ctx.Err() != nil {
			return
		}
		if changed := w.node.Status.SetHealth(status.RuntimeCheck, err); changed {
			w.node.Log.Warn("waiting for the container runtime", "error", err)
		}
		report(listing{err: outage(err.Error())})
		failures++
		if loop.Wait(ctx, nil, reconnect.Delay(failures)) != nil {
			return
		}
	}
}

// follow returns only with an error.
func (w *runtimeWatcher) follow(ctx context.Context, loop *watchdog.Loop, report func(listing)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended, err := w.node.Runtime.Watch(ctx, func(uid types.UID) {
		if worker := w.workers.get(uid); worker != nil {
			worker.changed.Notify()
		}
	})
	if err != nil {
		return err
	}
	for {
		found, err := w.list(ctx)
		if err != nil {
			return err
		}
		report(found)
		if err := w.awaitResync(ctx, loop, ended); err != nil {
			return err
		}
	}
}

func (w *runtimeWatcher) awaitResync(ctx context.Context, loop *watchdog.Loop, watchEnded <-chan error) error {
	resync := time.After(w.node.Resync)
	for {
		select {
		case <-loop.Pings:
		case err := <-watchEnded:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-w.recheck:
			return nil
		case <-resync:
			return nil
		}
	}
}

func (w *runtimeWatcher) list(ctx context.Context) (listing, error) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	pods, err := w.node.Runtime.Pods(ctx)
	if err != nil {
		return listing{}, err
	}
	traces, err := w.node.Collector.Traces()
	if err != nil {
		w.node.Log.Warn("cannot list what removed pods left behind", "error", err)
	}
	return listing{pods: pods, traces: traces}, nil
}
