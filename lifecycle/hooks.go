package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/lifecycle/internal/handler"
	"berth/runtime"
)

// hookCall is one hook of one run.
type hookCall struct {
	kind          stepKind
	failureReason string
	container     runtime.Container
	handler       *v1.LifecycleHandler
	// since is what a sleep counts from, so that a restart of the agent does not lengthen it.
	since time.Time
	// progress finds the hook's place in the run's record.
	progress func(*runRecord) *hookRecord
}

func (w *worker) postStart(c runtime.Container, spec *v1.Container) action {
	return w.hook(hookCall{
		kind: stepPostStart, failureReason: "FailedPostStartHook", container: c, handler: resolveHook(spec, spec.Lifecycle.PostStart), since: c.StartedAt,
		progress: func(run *runRecord) *hookRecord { return &run.PostStart },
	})
}

func (w *worker) preStop(c runtime.Container) action {
	stop := w.state.record.Runs[c.ID].Stop
	return w.hook(hookCall{
		kind: stepPreStop, failureReason: "FailedPreStopHook", container: c, handler: c.Labels.Stop.PreStop, since: cmp.Or(stop.Drained, stop.Began),
		progress: func(run *runRecord) *hookRecord { return &run.Stop.PreStop },
	})
}

// resolveHook makes a hook independent of the container's spec.
func resolveHook(container *v1.Container, hook *v1.LifecycleHandler) *v1.LifecycleHandler {
	hook = hook.DeepCopy()
	if hook != nil && hook.HTTPGet != nil {
		hook.HTTPGet.Port = podspec.ResolvePort(container, hook.HTTPGet.Port)
	}
	return hook
}

// hook takes two turns for a command: the first registers it, so that its ID is stored before the second runs it.
func (w *worker) hook(call hookCall) action {
	id := call.container.ID
	run := w.state.record.Runs[id]
	execID := call.progress(&run).ExecID
	store := func(progress hookRecord) {
		w.state.record = w.state.record.withRun(id, func(run *runRecord) { *call.progress(run) = progress })
	}
	return func(ctx context.Context) (func(), error) {
		var err error
		if call.handler != nil && call.handler.Exec != nil && execID == "" {
			if execID, err = w.prepareHook(ctx, call); err == nil {
				return func() { store(hookRecord{Due: true, ExecID: execID}) }, nil
			}
		} else {
			err = w.runHook(ctx, call, execID)
		}
		if err != nil && (ctx.Err() != nil || errors.Is(err, runtime.ErrUnavailable)) {
			return nil, err
		}
		return func() {
			if err == nil {
				store(hookRecord{})
				return
			}
			w.log.Warn("hook failed", "hook", call.kind, "container", call.container.Labels.Name, "error", err)
			w.eventsOf(call.container.Labels.Name).warning(call.failureReason, fmt.Sprintf("the %s hook failed: %v", call.kind, err))
			store(hookRecord{Failure: err.Error()})
			// A hook also fails when its container exits, and the event of that may still be on its way.
			w.sight.stale = true
		}, nil
	}
}

func (w *worker) prepareHook(ctx context.Context, call hookCall) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return w.Runtime.PrepareHook(ctx, call.container.ID, string(call.kind), call.handler.Exec.Command)
}

func (w *worker) runHook(ctx context.Context, call hookCall, execID string) error {
	switch hook := call.handler; {
	case hook == nil:
		return errors.New("the hook's label is damaged")
	case hook.Exec != nil:
		code, err := w.Runtime.RunHook(ctx, call.container.ID, execID)
		// Docker forgets a command some minutes after it has ended. That is no reason to stop a container.
		if errors.Is(err, runtime.ErrNotFound) {
			return nil
		}
		if err == nil && code != 0 {
			err = fmt.Errorf("the command exited with code %d", code)
		}
		return err
	case hook.HTTPGet != nil:
		return handler.HTTPHook(ctx, hook.HTTPGet, w.addressOf(call.container))
	case hook.Sleep != nil:
		return backoff.Wait(ctx, time.Until(call.since.Add(podspec.Seconds(hook.Sleep.Seconds))))
	}
	return errors.New("a hook must be exec, httpGet or sleep")
}

// addressOf does not trust the label of a pod on the host network, as the node's address may have changed since.
func (s *shared) addressOf(c runtime.Container) string {
	if c.Labels.Pod.HostNetwork {
		return s.NodeIP()
	}
	return cmp.Or(c.Labels.PodIPs...)
}
