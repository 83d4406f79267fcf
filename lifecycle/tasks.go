package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"berth/lifecycle/internal/probe"
)

const (
	// shutdownPatience is how long a stopping agent waits for a step that should not be cut off.
	shutdownPatience = 5 * time.Second
	// killAgain is how long a killed container may take to exit before it is killed again.
	killAgain = time.Second
)

// action is the part of a step that runs beside the worker. It must not touch the worker's state,
// and instead returns the change to make, if any.
type action func(ctx context.Context) (change func(), err error)

type result struct {
	step   step
	change func()
	err    error
	// cancelled marks a step that the plan dropped.
	cancelled bool
	// round is the one in which the step began.
	round int
}

// tasks are the steps under way.
type tasks struct {
	cancels map[step]context.CancelFunc
	results chan result
	// round counts the times that failures were forgiven.
	round int
	// tallies carry a probe's history from one of its actions to the next.
	tallies map[step]probe.Tally
	endTurn func()
}

func newTasks() tasks {
	return tasks{cancels: map[step]context.CancelFunc{}, results: make(chan result, 8), tallies: map[step]probe.Tally{}, endTurn: func() {}}
}

// launch brings the steps under way in line with the plan. It returns the time of the next retry.
func (w *worker) launch(ctx context.Context, steps []step) (retry time.Time) {
	busy := false
	for underWay, cancel := range w.tasks.cancels {
		if underWay.kind.waits() && !slices.Contains(steps, underWay) {
			cancel()
		}
		busy = busy || underWay.kind.exclusive()
	}
	// A failed create may go back to its image step, and must not lose its back-off on the way.
	maps.DeleteFunc(w.state.setbacks, func(s step, _ setback) bool {
		return !slices.Contains(steps, s) && (s.kind != stepCreate || !slices.Contains(steps, step{stepImage, s.container, s.attempt}))
	})
	maps.DeleteFunc(w.tasks.tallies, func(s step, _ probe.Tally) bool { return !slices.Contains(steps, s) })
	for _, s := range steps {
		retryAt := w.state.setbacks[s].retryAt
		switch {
		case w.tasks.cancels[s] != nil, busy && s.kind.exclusive():
		case w.state.now.Before(retryAt):
			retry = earliest(retry, retryAt)
		default:
			busy = busy || s.kind.exclusive()
			w.begin(ctx, s)
		}
	}
	return retry
}

func (w *worker) begin(ctx context.Context, s step) {
	var cancel context.CancelFunc
	if s.kind.waits() {
		ctx, cancel = context.WithCancel(ctx)
	} else {
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	}
	w.tasks.cancels[s] = cancel
	w.chronicle.stepBegan(s, time.Now())
	act, round := w.actionFor(s), w.tasks.round
	go func() {
		began := time.Now()
		change, err := act(ctx)
		if !s.kind.probes() {
			w.Metrics.StepSeconds.WithLabelValues(string(s.kind)).Observe(time.Since(began).Seconds())
		}
		w.tasks.results <- result{step: s, round: round, change: change, err: err, cancelled: err != nil && errors.Is(ctx.Err(), context.Canceled)}
	}()
}

func (w *worker) complete(r result) {
	w.tasks.cancels[r.step]()
	delete(w.tasks.cancels, r.step)
	w.sight.stale = w.sight.stale || r.step.kind.exclusive() || r.step.kind == stepKill
	if r.change != nil {
		r.change()
		w.save()
	}
	if r.step.kind == stepStart || r.err != nil {
		w.tasks.endTurn()
	}
	w.announceResult(r)
	w.chronicle.stepEnded(r, w.state, time.Now())
	outcome := "ok"
	switch {
	case r.cancelled:
		outcome = "cancelled"
	case r.err != nil && r.round != w.tasks.round:
		outcome = "error"
	case r.err != nil:
		outcome = "error"
		w.state.setbacks[r.step] = w.setBack(w.state.setbacks[r.step], r.step.String(), r.err, w.retryPolicyFor(r))
	case r.step.kind == stepKill:
		w.state.setbacks[r.step] = setback{retryAt: time.Now().Add(killAgain)}
	default:
		delete(w.state.setbacks, r.step)
	}
	w.Metrics.Steps.WithLabelValues(string(r.step.kind), outcome).Inc()
	w.log.Debug("step finished", "step", r.step.kind, "container", r.step.container, "result", outcome)
}

// finishTasks waits for the steps under way and stores their outcome, so that a restart repeats none of them.
func (w *worker) finishTasks() {
	for s, cancel := range w.tasks.cancels {
		if s.kind.waits() {
			cancel()
		}
	}
	for patience := time.After(shutdownPatience); len(w.tasks.cancels) > 0; {
		select {
		case result := <-w.tasks.results:
			w.complete(result)
		case <-patience:
			for _, cancel := range w.tasks.cancels {
				cancel()
			}
		}
	}
}
