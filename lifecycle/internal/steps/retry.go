package steps

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"berth/internal/backoff"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// QuickRetry paces the retries of what stays on the node.
func QuickRetry() backoff.Policy {
	return backoff.Policy{Start: 100 * time.Millisecond, Max: 10 * time.Second}
}

// NextRetry returns the retry state after a failure. It logs the failure unless that repeats the last.
func (n *Node) NextRetry(last plan.Retry, what string, err error, policy backoff.Policy, log *slog.Logger) plan.Retry {
	if errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
		n.RuntimeUnreachable()
	}
	if last.Err == nil || last.Err.Error() != err.Error() {
		log.Warn("step failed and will be retried", "step", what, "error", err)
	}
	failures := last.Failures + 1
	return plan.Retry{Err: err, Failures: failures, At: time.Now().Add(policy.Delay(failures))}
}

// retries is the back-off of one pod's steps.
type retries struct {
	byStep map[plan.Step]plan.Retry
	// generation counts the resets. A step that began before a reset fails without a back-off.
	generation int
}

// ResetBackOff has every step that has failed try again at once.
func (r *Runner) ResetBackOff() {
	clear(r.retries.byStep)
	r.retries.generation++
}

// keepOnly forgets the back-off of the steps that are no longer planned.
func (r *retries) keepOnly(planned []plan.Step) {
	maps.DeleteFunc(r.byStep, func(step plan.Step, _ plan.Retry) bool {
		keptBy := []plan.Step{step}
		if detours := Describe(step.Kind).keepsRetryDuring; detours != nil {
			keptBy = append(keptBy, detours(step)...)
		}
		return !slices.ContainsFunc(keptBy, func(step plan.Step) bool { return slices.Contains(planned, step) })
	})
}

// update takes the result of a step that was not cancelled.
func (r *retries) update(node *Node, result Result, log *slog.Logger) {
	step, kind := result.step, Describe(result.step.Kind)
	switch {
	case result.err == nil && kind.repeatAfter > 0:
		r.byStep[step] = plan.Retry{At: time.Now().Add(kind.repeatAfter)}
	case result.err == nil:
		delete(r.byStep, step)
	case result.generation == r.generation:
		policy := QuickRetry()
		if kind.retryPolicy != nil {
			policy = kind.retryPolicy(node, result.err)
		}
		retry := node.NextRetry(r.byStep[step], step.String(), result.err, policy, log)
		retry.Reason = plan.ReasonCreateError
		if kind.waitingReason != nil {
			retry.Reason = kind.waitingReason(result.err, retry.Failures)
		}
		r.byStep[step] = retry
	}
}
