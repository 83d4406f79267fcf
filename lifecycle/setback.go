package lifecycle

import (
	"context"
	"errors"
	"time"

	"berth/internal/backoff"
	"berth/lifecycle/internal/images"
	"berth/runtime"
)

// setback is a step's last failure, and when to try again.
type setback struct {
	err     error
	count   int
	retryAt time.Time
}

// setBack notes a failure, and logs it unless it repeats the last.
func (w *worker) setBack(last setback, what string, err error, policy backoff.Policy) setback {
	if transient(err) {
		w.doubted.Notify()
	}
	if last.err == nil || last.err.Error() != err.Error() {
		w.log.Warn("step failed and will be retried", "step", what, "error", err)
	}
	return setback{err: err, count: last.count + 1, retryAt: time.Now().Add(policy.Delay(last.count + 1))}
}

func retryPolicy() backoff.Policy {
	return backoff.Policy{Start: 100 * time.Millisecond, Max: 10 * time.Second}
}

// retryPolicyFor spares registries, and retries what stays on the node sooner.
func (w *worker) retryPolicyFor(r result) backoff.Policy {
	if r.step.kind == stepImage && !errors.Is(r.err, images.ErrNeverPull) && !errors.Is(r.err, runtime.ErrUnavailable) {
		return w.BackOff
	}
	return retryPolicy()
}

// forgiveFailures ends every back-off, and spares the steps under way theirs: they began with what held before.
func (w *worker) forgiveFailures() {
	clear(w.state.setbacks)
	w.tasks.round++
}

// transient tells a failure to reach the runtime from its verdict.
func transient(err error) bool {
	return errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}
