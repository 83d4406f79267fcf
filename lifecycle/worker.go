package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/podnet"
	"berth/lifecycle/internal/checkpoint"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/steps"
)

// heldPortRetry is how often an edited pod looks at a port that it waits for, as the kernel tells nobody when one is free.
const heldPortRetry = 5 * time.Second

// worker owns one pod. It is a loop over parts that each own their state, and that only its goroutine touches.
type worker struct {
	node  *node
	uid   types.UID
	inbox *inbox

	spec       *specTracker
	observer   *observer
	checkpoint *checkpoint.Store
	runner     *steps.Runner
	reporter   *reporter
	// requests wait for the next decision.
	requests plan.Requests
}

func newWorker(node *node, uid types.UID, inbox *inbox, tellManager func(workerStatus)) *worker {
	now := time.Now()
	store := checkpoint.New(node.Layout.Of(uid))
	timeline := explain.NewTimeline(steps.Catalogue, now)
	return &worker{
		node:       node,
		uid:        uid,
		inbox:      inbox,
		spec:       newSpecTracker(node, uid, store, now),
		observer:   newObserver(node, uid, store),
		checkpoint: store,
		runner:     steps.NewRunner(node.steps, uid, timeline, inbox.progressed.Notify),
		reporter:   &reporter{node: node, timeline: timeline, tellManager: tellManager},
	}
}

// run returns when the pod is gone or ctx ends. It answers the watchdog's pings while it waits.
func (w *worker) run(ctx context.Context, pings <-chan struct{}, first podUpdate, synced func()) {
	w.accept(first)
	if err := w.checkpoint.Load(); err != nil {
		w.spec.events.Log.Warn("cannot read the pod's state; a stop in progress starts over", "error", err)
	}
	defer w.runner.Finish(w.complete)
	for !w.runner.Removed() && ctx.Err() == nil {
		wake := w.sync(ctx)
		synced()
		w.await(ctx, pings, wake)
	}
	if w.runner.Removed() {
		w.finalize(ctx, pings)
	}
}

// sync observes, decides, acts and publishes. It returns when to do so again if nothing happens, or zero.
func (w *worker) sync(ctx context.Context) (wake time.Time) {
	if w.spec.update.runtimeErr != nil {
		w.publish(w.snapshot())
		return time.Time{}
	}
	w.observe(ctx)
	if !w.observer.inspected {
		w.publish(w.snapshot())
		return w.observer.retry.At
	}

	pod := w.snapshot()
	decided := w.decide(pod)
	planned, wake := decided.Steps, decided.Wake
	if w.observer.stale {
		// A deadline holds even while the runtime cannot say how things stand.
		planned = slices.DeleteFunc(slices.Clone(planned), func(step plan.Step) bool { return !steps.Describe(step.Kind).Terminates })
		wake = plan.Earliest(wake, w.observer.retry.At)
	}
	wake = plan.Earliest(wake, w.runner.Launch(ctx, pod, planned))

	var missing error
	if needsPreflight(pod) {
		missing = w.node.steps.Preflight(pod)
	}
	if _, portHeld := errors.AsType[podnet.Problem](missing); portHeld {
		wake = plan.Earliest(wake, pod.Now.Add(heldPortRetry))
	}
	status := statusOf(pod, w.observer.stale || w.runner.Busy(), missing)
	w.inbox.freed.Store(status.finished && !pod.Record.Reclaiming())
	w.reporter.reportStatus(status, missing)
	w.publish(pod)
	return wake
}

// observe leaves the observer stale if it fails.
func (w *worker) observe(ctx context.Context) {
	if !w.observer.stale || !w.observer.observe(ctx, w.spec.events) {
		return
	}
	w.reporter.announceNetworkProblem(w.snapshot())
	if adopted := w.spec.adopt(w.observer.Observed); adopted {
		w.reporter.noteAdoption(w.spec.startTime)
	}
}

// snapshot puts together what the parts know now.
func (w *worker) snapshot() *steps.Pod {
	update := w.spec.update
	var debugContainers sets.Set[string]
	update.Pod, debugContainers = w.inbox.debug.addTo(w.spec.allocatedPod(w.observer.Observed))
	return &steps.Pod{
		State: plan.State{
			Desired:           update.Desired,
			ShuttingDown:      update.shuttingDown,
			StopBy:            update.shutdownDeadline,
			Unsupported:       w.spec.unsupported(w.observer.Observed),
			UnsupportedReason: w.spec.refusalReason,
			Requests:          w.requests,
			Observation:       w.observer.Observation,
			Progress:          w.runner.Progress(update.Desired, update.revision),
			Record:            w.checkpoint.Record,
			BackOff:           w.node.BackOff,
			EvictionPause:     w.node.Eviction.Transition,
			StartTime:         w.spec.startTime,
			Now:               time.Now(),
		},
		Revision:        update.revision,
		Ended:           w.reporter.plan.Ended,
		Events:          w.spec.events,
		IgnoredFields:   w.spec.ignoredFields,
		DebugContainers: debugContainers,
	}
}

// decide makes the plan and stores its record, which must come before any step. It moves pod on to the plan.
func (w *worker) decide(pod *steps.Pod) plan.Plan {
	pod.DrainLimit = w.node.steps.DrainLimit(pod.Observed)
	if w.node.Services != nil && pod.Desired.Pod != nil {
		if message, waiting := w.node.Services.Awaited(pod.Desired.Pod); waiting {
			pod.ClusterNetwork = plan.WaitingFor(message)
		}
	}
	pod.StartTime = w.spec.updateStartTime(&pod.State)

	decided := plan.Decide(pod.State)
	w.reporter.notePlan(pod, decided)
	w.requests = plan.Requests{}
	pod.Record = decided.Record
	pod.Ended = decided.Ended
	w.saveRecord(decided.Record)
	if err := w.checkpoint.SaveLastRuns(&pod.State, decided.Steps); err != nil {
		pod.Events.Log.Warn("cannot store which containers have run; one that something else removes could run again", "error", err)
	}
	return decided
}

// saveRecord goes on after a failure: a full disk must not keep a pod from stopping.
func (w *worker) saveRecord(record plan.Record) {
	w.checkpoint.Record = record
	// A file that is written during the removal could bring the folder back.
	if w.runner.Removing() {
		return
	}
	if err := w.checkpoint.Save(); err != nil {
		w.spec.events.Log.Warn("cannot store the pod's state; after a restart of the agent, a stop in progress would start over", "error", err)
	}
}

func (w *worker) publish(pod *steps.Pod) {
	w.reporter.publish(&explain.Input{
		State:         pod.State,
		Pod:           w.spec.events.Pod,
		Created:       w.spec.created(),
		ProbeFailures: w.runner.ProbeFailures(&pod.State),
		RuntimeErr:    w.spec.update.runtimeErr,
		InspectErr:    w.observer.retry.Err,
		Inspected:     w.observer.inspected,
		Removed:       w.runner.Removed(),
		Steps:         steps.Catalogue,
	}, w.observer.messages)
}

// await blocks until something happens, and then takes in all else that has happened.
func (w *worker) await(ctx context.Context, pings <-chan struct{}, wake time.Time) {
	var timer <-chan time.Time
	if !wake.IsZero() {
		timer = time.After(time.Until(wake))
	}
	for {
		select {
		case <-pings:
			continue
		case <-ctx.Done():
			return
		case update := <-w.inbox.updates:
			w.accept(update)
		case result := <-w.runner.Results():
			w.complete(result)
		case <-w.inbox.changed:
			w.observer.stale = true
		case <-w.inbox.retry:
			w.runner.ResetBackOff()
		case <-w.inbox.restart:
			w.spec.events.Log.Info("restarting the pod on request")
			w.requests.Restart = true
			w.runner.ResetBackOff()
		case eviction := <-w.inbox.evictions:
			w.requests.Eviction = &eviction
		case lost := <-w.inbox.lostVolumes:
			w.requests.VolumeLost = &lost
		case <-w.inbox.progressed:
		case <-timer:
		}
		if len(w.inbox.updates)+len(w.inbox.changed)+len(w.inbox.restart)+len(w.runner.Results()) == 0 {
			return
		}
	}
}

func (w *worker) accept(next podUpdate) {
	previous, previousPod := w.spec.update, w.spec.events.Pod
	if podChanged := w.spec.accept(next); podChanged {
		w.runner.ForgetChangedImages(previousPod, w.spec.events.Pod)
	}
	runtimeIsBack := previous.runtimeErr != nil && next.runtimeErr == nil
	if runtimeIsBack {
		w.observer.stale = true
	}
	// What has failed may work now, as with a Secret that was missing.
	if runtimeIsBack || next.Config.Revision() != previous.Config.Revision() {
		w.runner.ResetBackOff()
	}
	w.runner.SetConfig(next.Config)
}

func (w *worker) complete(result steps.Result) {
	pod := w.snapshot()
	if reobserve := w.runner.Complete(pod, result); reobserve {
		w.observer.stale = true
	}
	if !pod.Record.Equal(w.checkpoint.Record) {
		w.saveRecord(pod.Record)
	}
}

// finalize keeps the last status of a removed pod for as long as the API server lists the pod as deleted, and then drops it.
func (w *worker) finalize(ctx context.Context, pings <-chan struct{}) {
	if w.spec.events.Pod != nil {
		w.spec.events.Log.Info("pod is gone")
	}
	removed := time.Now()
	for w.spec.update.Goal == plan.GoalDelete && ctx.Err() == nil {
		w.reporter.reportStatus(removedStatus(), nil)
		w.publish(w.snapshot())
		select {
		case update := <-w.inbox.updates:
			w.accept(update)
		case <-pings:
		case <-ctx.Done():
		}
	}
	w.reporter.timeline.Finalize(removed, time.Now())
	w.publish(w.snapshot())
	w.node.Status.DeletePod(w.uid)
	w.node.Metrics.Probes.Forget(w.uid)
}
