package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/hooks"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// hookStep is what tells a postStart hook from a preStop hook.
type hookStep struct {
	handler *v1.LifecycleHandler
	since   time.Time
	// failureReason is that of the Event.
	failureReason string
	// recordIn finds the hook's place in the run's record.
	recordIn func(*plan.RunRecord) *plan.HookRecord
}

func runPostStart(j *job) action {
	container := j.container()
	return j.runHook(hookStep{
		handler:       hooks.Resolve(container, container.Lifecycle.PostStart),
		since:         j.run().StartedAt,
		failureReason: "FailedPostStartHook",
		recordIn:      func(run *plan.RunRecord) *plan.HookRecord { return &run.PostStart },
	})
}

func runPreStop(j *job) action {
	run := j.run()
	stop := j.pod.Record.Runs[run.ID].Stop
	return j.runHook(hookStep{
		handler:       run.Labels.Stop.PreStop,
		since:         cmp.Or(stop.Drained, stop.Began),
		failureReason: "FailedPreStopHook",
		recordIn:      func(run *plan.RunRecord) *plan.HookRecord { return &run.Stop.PreStop },
	})
}

// runHook takes two actions for a command: the first registers it, so that its ID is stored before the second runs it.
func (j *job) runHook(step hookStep) action {
	run := j.run()
	record := j.pod.Record.Runs[run.ID]
	hook := hooks.Hook{
		Runtime:     j.Runtime,
		ContainerID: run.ID,
		Name:        string(j.step.Kind),
		Handler:     step.handler,
		PodIP:       j.podIP(&run),
		Since:       step.since,
		ExecID:      step.recordIn(&record).ExecID,
	}
	store := func(done *completion, next plan.HookRecord) {
		done.updateRun(run.ID, func(record *plan.RunRecord) { *step.recordIn(record) = next })
	}
	return func(ctx context.Context) (commit, error) {
		next, err := advanceHook(ctx, hook)
		if err == nil {
			return func(done *completion) { store(done, next) }, nil
		}
		if ctx.Err() != nil || errors.Is(err, runtime.ErrUnavailable) {
			return nil, err
		}
		return func(done *completion) {
			events := done.pod.Events.ForContainer(run.Labels.Name)
			events.Log.Warn("hook failed", "hook", hook.Name, "container", run.Labels.Name, "error", err)
			events.Warning(step.failureReason, fmt.Sprintf("the %s hook failed: %v", hook.Name, err))
			store(done, plan.HookRecord{Failure: err.Error()})
			// A hook also fails when its container exits, and the event of that may still be on its way.
			done.reobserve = true
		}, nil
	}
}

// advanceHook returns the hook's record after a success.
func advanceHook(ctx context.Context, hook hooks.Hook) (plan.HookRecord, error) {
	if !hook.NeedsPreparing() {
		return plan.HookRecord{}, hook.Run(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	execID, err := hook.Prepare(ctx)
	return plan.HookRecord{Due: true, ExecID: execID}, err
}
