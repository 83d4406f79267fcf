package steps

import (
	"context"
	"errors"
	"syscall"
	"time"

	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// signalAttempts bounds the tries of a stop signal that the runtime rejects or hangs on, so that SIGKILL still follows.
const signalAttempts = 3

// DrainLimit is how long a pod's Services may hold up its stop.
func (n *Node) DrainLimit(observed runtime.Pod) time.Duration {
	if n.Services == nil || len(observed.Containers) == 0 {
		return 0
	}
	return n.Services.DrainLimit(observed.Containers[0].Labels.Pod)
}

// drain is cancelled when its time is up, and the stop goes on whatever its outcome.
func drain(j *job) action {
	run := j.run()
	return func(ctx context.Context) (commit, error) {
		var err error
		if j.Services != nil {
			err = j.Services.Drain(ctx, run.Labels.Pod)
		}
		ended := time.Now()
		return func(done *completion) {
			stop := done.pod.Record.Runs[run.ID].Stop
			if err == nil {
				done.updateRun(run.ID, func(record *plan.RunRecord) { record.Stop.Drained = plan.Earliest(stop.Drained, ended) })
			} else if stop.Begun() && !ended.Before(stop.Drained) {
				done.pod.Events.Log.Warn("stopping a container that may still get new connections", "container", run.Labels.Name, "error", err)
				j.events().Warning("DrainIncomplete", "stopping although "+err.Error())
			}
		}, nil
	}
}

// sendStopSignal notes the time after the call, so that the 2 s minimum is never counted from too early.
func sendStopSignal(j *job) action {
	run := j.run()
	lastAttempt := j.pod.Retries[j.step].Failures+1 >= signalAttempts
	return func(ctx context.Context) (commit, error) {
		err := j.Runtime.Signal(ctx, run.ID, run.Labels.Stop.Signal)
		if err != nil && (!lastAttempt || errors.Is(err, runtime.ErrUnavailable)) {
			return nil, err
		}
		signalled := time.Now()
		return func(done *completion) {
			if done.pod.Record.Runs[run.ID].Stop.PreStop.Due {
				done.pod.Events.Log.Warn("preStop hook was cut off at the deadline", "container", run.Labels.Name)
			}
			done.updateRun(run.ID, func(record *plan.RunRecord) { record.Stop.Signalled = signalled })
		}, err
	}
}

func kill(j *job) action {
	run := j.run()
	j.pod.Events.Log.Warn("killing container, as its grace period is over", "container", j.step.Container)
	return call(func(ctx context.Context) error { return j.Runtime.Signal(ctx, run.ID, syscall.SIGKILL) })
}
