package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/probe"
	"berth/runtime"
)

// exitTimeout is how long a stopping agent waits for a step that should not be cut off.
const exitTimeout = 5 * time.Second

// Runner runs the steps of one pod, each in a goroutine of its own. Only the pod's worker calls it.
type Runner struct {
	node     *Node
	uid      types.UID
	timeline *explain.Timeline
	running  map[plan.Step]context.CancelFunc
	results  chan Result
	retries  retries
	progress progress
	live     live
}

// Result is the end of a step's action. The worker passes it to Complete.
type Result struct {
	step   plan.Step
	commit commit
	err    error
	// cancelled marks a step that the plan dropped.
	cancelled bool
	// generation is that of the retries when the step began.
	generation int
}

// NewRunner starts nothing. A step under way calls progressed, which must not block, when it has something new to show.
func NewRunner(node *Node, uid types.UID, timeline *explain.Timeline, progressed func()) *Runner {
	return &Runner{
		node:     node,
		uid:      uid,
		timeline: timeline,
		running:  map[plan.Step]context.CancelFunc{},
		results:  make(chan Result, 8),
		retries:  retries{byStep: map[plan.Step]plan.Retry{}},
		progress: progress{images: map[string]runtime.Image{}, tallies: map[plan.Step]probe.Tally{}},
		live:     live{pulls: notes[string, string]{changed: progressed}, probeFailures: notes[plan.Step, probe.Failure]{changed: progressed}},
	}
}

// Results delivers the end of each step.
func (r *Runner) Results() <-chan Result { return r.results }

// Busy reports whether any step is under way.
func (r *Runner) Busy() bool { return len(r.running) > 0 }

// Removing reports whether the pod's folder is being removed, or has been.
func (r *Runner) Removing() bool {
	return r.progress.removed || r.running[plan.Step{Kind: plan.StepRemovePod}] != nil
}

// Launch brings the steps under way in line with those that are planned. It returns the time of the next retry, or zero.
func (r *Runner) Launch(ctx context.Context, pod *Pod, planned []plan.Step) (nextRetry time.Time) {
	exclusiveRuns := false
	for step, cancel := range r.running {
		mode := Describe(step.Kind).mode
		exclusiveRuns = exclusiveRuns || mode.excludes()
		if mode.cancels() && !slices.Contains(planned, step) {
			cancel()
		}
	}
	r.retries.keepOnly(planned)
	maps.DeleteFunc(r.progress.tallies, func(step plan.Step, _ probe.Tally) bool { return !slices.Contains(planned, step) })
	for _, step := range planned {
		kind := Describe(step.Kind)
		if r.running[step] != nil || (exclusiveRuns && kind.mode.excludes()) {
			continue
		}
		if retryAt := r.retries.byStep[step].At; pod.Now.Before(retryAt) {
			nextRetry = plan.Earliest(nextRetry, retryAt)
			continue
		}
		if kind.mode.excludes() {
			exclusiveRuns = true
		}
		r.begin(ctx, pod, step, kind)
	}
	return nextRetry
}

func (r *Runner) begin(ctx context.Context, pod *Pod, step plan.Step, kind Kind) {
	ctx, cancel := kind.context(ctx)
	r.running[step] = cancel
	r.timeline.StepBegan(step, time.Now())
	// The action gets a copy, as the worker goes on with the original.
	act := kind.action(&job{
		Node:     r.node,
		uid:      r.uid,
		folder:   r.node.Layout.Of(r.uid),
		step:     step,
		pod:      new(*pod),
		progress: &r.progress,
		live:     &r.live,
	})
	generation, timed := r.retries.generation, !kind.untimed
	go func() {
		began := time.Now()
		commit, err := act(ctx)
		if timed {
			r.node.Metrics.StepSeconds.WithLabelValues(string(step.Kind)).Observe(time.Since(began).Seconds())
		}
		cancelled := err != nil && errors.Is(ctx.Err(), context.Canceled)
		r.results <- Result{step: step, commit: commit, err: err, cancelled: cancelled, generation: generation}
	}()
}

// Complete applies a result, which may replace pod.Record. It reports whether the pod must be observed again.
func (r *Runner) Complete(pod *Pod, result Result) (reobserve bool) {
	step, kind := result.step, Describe(result.step.Kind)
	r.running[step]()
	delete(r.running, step)
	done := completion{pod: pod, progress: &r.progress, timeline: r.timeline, reobserve: kind.mode == exclusive || kind.reobserve}
	if result.commit != nil {
		result.commit(&done)
	}
	if release := r.progress.releaseStartSlot; release != nil && (kind.releasesStartSlot || result.err != nil) {
		release()
	}
	r.report(pod, kind, result)
	if !result.cancelled {
		r.retries.update(r.node, result, pod.Events.Log)
	}
	return done.reobserve
}

// report puts a result in the pod's Events, its timeline, the metrics and the log.
func (r *Runner) report(pod *Pod, kind Kind, result Result) {
	step := result.step
	events := pod.Events.ForContainer(result.step.Container)
	outcome := "ok"
	switch {
	case result.cancelled:
		outcome = "cancelled"
	case result.err != nil:
		outcome = "error"
		events.Warning(cmp.Or(kind.failureReason, "Failed"), fmt.Sprintf("%s: %v", step, result.err))
	case kind.announce != nil:
		kind.announce(events, step, pod)
	}
	run, _ := pod.RunOf(step)
	r.timeline.StepEnded(step, explain.StepResult{Err: result.err, Cancelled: result.cancelled, Run: pod.Record.Runs[run.ID], At: time.Now()})
	r.node.Metrics.Steps.WithLabelValues(string(step.Kind), outcome).Inc()
	events.Log.Debug("step finished", "step", step.Kind, "container", step.Container, "result", outcome)
}

// Finish waits for the steps under way, and passes their results to complete, which must call Complete.
// Their outcome is then stored, so that a restart of the agent repeats none of them.
func (r *Runner) Finish(complete func(Result)) {
	for step, cancel := range r.running {
		if Describe(step.Kind).mode.cancels() {
			cancel()
		}
	}
	timeout := time.After(exitTimeout)
	// A call to a hung file server ends only with the process.
	abandon := time.After(2 * exitTimeout)
	for r.Busy() {
		select {
		case result := <-r.results:
			complete(result)
		case <-abandon:
			return
		case <-timeout:
			for _, cancel := range r.running {
				cancel()
			}
		}
	}
}
