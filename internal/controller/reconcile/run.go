package reconcile

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"berth/internal/api/stall"
	"berth/internal/backoff"
)

// maxKeysAtOnce bounds a controller's goroutines. It is high, as a key that waits for the outcome of a write holds one.
const maxKeysAtOnce = 64

// Worker takes one controller's keys through their plans, and remembers their refusals.
type Worker[K comparable] struct {
	Controller KeyedController[K]
	Syncer     Syncer
	Log        *slog.Logger

	mu       sync.Mutex
	failures map[K]retryState
}

type retryState struct {
	last  *Failure
	count int
}

// Sync must not be called for one key twice at once. It returns when the key is due even if nothing changes, or zero.
func (w *Worker[K]) Sync(ctx context.Context, key K, now func() time.Time) (due time.Time) {
	w.mu.Lock()
	before := w.failures[key]
	w.mu.Unlock()
	plan := w.Controller.Plan(key, now(), before.last)
	outcome, err := w.Syncer.Execute(ctx, plan)
	if err != nil {
		return time.Time{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if outcome.Failure == nil {
		// A plan that was made after a failure may have held back, so the key is planned once more.
		delete(w.failures, key)
		if outcome.Again || before.last != nil {
			return now()
		}
		return plan.Wake
	}
	if before.last == nil {
		w.Log.Warn("a write was refused, and will be tried again", "key", fmt.Sprint(key), "verb", outcome.Failure.Verb, "error", outcome.Failure.Err)
	}
	if w.failures == nil {
		w.failures = map[K]retryState{}
	}
	w.failures[key] = retryState{outcome.Failure, before.count + 1}
	return plan.WakeAt(now().Add(backoff.Policy{Start: 50 * time.Millisecond, Max: time.Minute}.Delay(before.count + 1))).Wake
}

// Loop runs one controller.
type Loop[K comparable] struct {
	worker Worker[K]
	queue  workqueue.TypedInterface[K]

	// alarms has one for each key that is due later. A delaying queue would cost each idle controller a goroutine and a heartbeat.
	mu     sync.Mutex
	alarms map[K]*alarm
}

type alarm struct {
	due   time.Time
	timer *time.Timer
}

// wakeAt keeps the earlier of two times.
func (l *Loop[K]) wakeAt(key K, due time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A time of the wall clock must not outlast a step of that clock.
	next := &alarm{due: time.Now().Add(time.Until(due))}
	if set := l.alarms[key]; set != nil {
		if !next.due.Before(set.due) {
			return
		}
		set.timer.Stop()
	}
	l.alarms[key] = next
	next.timer = time.AfterFunc(time.Until(next.due), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.alarms[key] == next {
			delete(l.alarms, key)
		}
		l.queue.Add(key)
	})
}

func (l *Loop[K]) stopAlarms() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, set := range l.alarms {
		set.timer.Stop()
	}
}

// RetryRefused brings up at once the keys that wait after a refusal, of those that pick accepts.
func (l *Loop[K]) RetryRefused(pick func(K) bool) {
	l.worker.mu.Lock()
	defer l.worker.mu.Unlock()
	for key := range l.worker.failures {
		if pick(key) {
			l.queue.Add(key)
		}
	}
}

// NewLoop subscribes the controller, so it must be called before the state is filled.
func NewLoop[K comparable](controller KeyedController[K], syncer Syncer, log *slog.Logger) *Loop[K] {
	l := &Loop[K]{worker: Worker[K]{Controller: controller, Syncer: syncer, Log: log}, queue: workqueue.NewTyped[K](), alarms: map[K]*alarm{}}
	controller.Watch(l.queue.Add)
	return l
}

// Run must be called after the state is filled, or with a ctx that has ended. It works until ctx ends.
func (l *Loop[K]) Run(ctx context.Context) {
	defer l.stopAlarms()
	defer l.queue.ShutDown()
	defer context.AfterFunc(ctx, l.queue.ShutDown)()
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, maxKeysAtOnce)
	for {
		slots <- struct{}{}
		key, stopped := l.queue.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		running.Go(func() {
			ctx, release := stall.Notify(ctx, func() { <-slots })
			defer release()
			defer l.queue.Done(key)
			if due := l.worker.Sync(ctx, key, time.Now); !due.IsZero() {
				l.wakeAt(key, due)
			}
		})
	}
}
