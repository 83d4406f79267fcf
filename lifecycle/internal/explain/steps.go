package explain

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
	"berth/status"
)

// StepCatalogue finds how a kind of step is shown.
type StepCatalogue func(plan.StepKind) StepInfo

// StepInfo says how a kind of step is shown. Its zero value suits most kinds.
type StepInfo struct {
	// Span is the step's name in the timeline, if that is not the kind's own.
	Span string
	// NoSpan gives the step no span for as long as its action lasts. It may have one that follows the pod's state.
	NoSpan bool
	// EndSpan replaces DefaultSpanEnd.
	EndSpan func(StepResult) SpanEnd
	// Failure explains a failure that waits for its retry. If it is nil or returns nil, a general sentence does.
	Failure func(in *Input, step plan.Step, retry plan.Retry) *timeline.Wait
}

func (c StepCatalogue) span(step plan.Step) timeline.Key {
	return timeline.Key{Step: cmp.Or(c(step.Kind).Span, string(step.Kind)), Container: step.Container, Restarts: step.Attempt}
}

// StepResult is how a step's action has ended.
type StepResult struct {
	Err       error
	Cancelled bool
	// Run is the record of the step's container, with what the step has changed.
	Run plan.RunRecord
	At  time.Time
	// LastDetail is the span's detail so far. It is filled in by the Timeline.
	LastDetail string
}

// SpanEnd is how a span ends. The outcome UnderWay leaves it open.
type SpanEnd struct {
	Outcome timeline.Outcome
	Detail  string
}

// DefaultSpanEnd ends a span as its action has ended.
func DefaultSpanEnd(result StepResult) SpanEnd {
	switch {
	case result.Cancelled:
		return SpanEnd{timeline.Cancelled, result.LastDetail}
	case result.Err != nil:
		return SpanEnd{timeline.Failed, result.Err.Error()}
	}
	return SpanEnd{timeline.Done, prefixed("after a failure: ", result.LastDetail)}
}

// OnSuccess gives an EndSpan that differs from the default only for an action that has succeeded.
func OnSuccess(end SpanEnd) func(StepResult) SpanEnd {
	return func(result StepResult) SpanEnd {
		if result.Err == nil {
			return end
		}
		return DefaultSpanEnd(result)
	}
}

// PostStartSpanEnd is the EndSpan of a postStart hook.
func PostStartSpanEnd(result StepResult) SpanEnd { return hookSpanEnd(result, result.Run.PostStart) }

// PreStopSpanEnd is the EndSpan of a preStop hook.
func PreStopSpanEnd(result StepResult) SpanEnd {
	if result.Cancelled && !result.At.Before(result.Run.Stop.Deadline) {
		return SpanEnd{timeline.Failed, "cut off, as the grace period was over"}
	}
	return hookSpanEnd(result, result.Run.Stop.PreStop)
}

func hookSpanEnd(result StepResult, hook plan.HookRecord) SpanEnd {
	switch {
	case result.Err == nil && hook.State() == plan.HookDue:
		// A command takes two actions: one to register it, and one to run it.
		return SpanEnd{Outcome: timeline.UnderWay}
	case result.Err == nil && hook.State() == plan.HookFailed:
		return SpanEnd{timeline.Failed, hook.Failure}
	}
	return DefaultSpanEnd(result)
}

func (in *Input) failedStep() *timeline.Wait {
	for _, step := range in.Plan.Steps {
		retry := in.Retries[step]
		if retry.Err == nil {
			continue
		}
		if errors.Is(retry.Err, runtime.ErrUnavailable) {
			return new(status.RuntimeWait())
		}
		if failure := in.Steps(step.Kind).Failure; failure != nil {
			if wait := failure(in, step, retry); wait != nil {
				return wait
			}
		}
		what := fmt.Sprintf("the %s step of container %s", step.Kind, step.Container)
		if step.Container == "" {
			what = fmt.Sprintf("the pod's %s step", in.Steps.span(step).Step)
		}
		return until(stuck(fmt.Sprintf("waiting for %s, which failed: %v", what, retry.Err), askDoctor), retry.At, nextTry)
	}
	return nil
}

// CreateFailure is the Failure of creating a container.
func CreateFailure(in *Input, step plan.Step, retry plan.Retry) *timeline.Wait {
	if retry.Reason == plan.ReasonConfigError {
		return stuck("container "+step.Container+" waits for its configuration: "+retry.Err.Error(), "")
	}
	if in.lacksMemoryToStart(step.Container) {
		return stuck("container "+step.Container+" cannot be created: "+retry.Err.Error(), raiseMemoryLimit)
	}
	return nil
}

// NetworkFailure is the Failure of attaching a pod to the network.
func NetworkFailure(in *Input, _ plan.Step, retry plan.Retry) *timeline.Wait {
	if wait := in.networkWait(); wait != nil {
		return until(wait, retry.At, nextTry)
	}
	return nil
}

// MountFailure is the Failure of mounting the volumes that outlive a pod.
func MountFailure(_ *Input, _ plan.Step, retry plan.Retry) *timeline.Wait {
	return until(stuck("waiting for "+retry.Err.Error(), ""), retry.At, nextTry)
}

// VolumesFailure is the Failure of updating projected volumes.
func VolumesFailure(_ *Input, _ plan.Step, retry plan.Retry) *timeline.Wait {
	return stuck("the pod's volumes keep their old files: "+retry.Err.Error(), "")
}
