package steps

import (
	"context"
	"strings"
	"time"

	"berth/internal/agent/timeline"
	"berth/internal/backoff"
	"berth/lifecycle/internal/events"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
)

const (
	// CallTimeout bounds a step that only calls the runtime and the network.
	CallTimeout   = 2 * time.Minute
	signalTimeout = 10 * time.Second
	// imageTimeout is a last resort: a pull that gets no data ends much sooner.
	imageTimeout = 6 * time.Hour
	// noTimeout is for a step that the plan ends by dropping it.
	noTimeout time.Duration = 0
)

// mode says how a step runs beside the pod's other steps.
type mode int

const (
	// exclusive steps change what the pod consists of. They run one at a time and to their end,
	// as cutting one off would leave things half made. The pod is observed again after each.
	exclusive mode = iota
	// concurrent steps are short, and run to their end beside any other.
	concurrent
	// cancellable steps can take any time, and are cancelled once the plan no longer lists them.
	cancellable
	// interruptible steps are both exclusive and cancellable. They end soon after they are cancelled, and may be cut off anywhere.
	interruptible
)

func (m mode) excludes() bool { return m == exclusive || m == interruptible }

func (m mode) cancels() bool { return m == cancellable || m == interruptible }

// Kind describes a kind of step. Only action is required, and timeout unless the step is cancellable.
type Kind struct {
	mode    mode
	timeout time.Duration
	// action binds a step to what it needs of the pod's state. It is called on the worker's goroutine.
	action func(*job) action

	// Terminates marks the steps on the path of termination, which go on while the pod cannot be observed.
	Terminates bool
	// reobserve has the pod observed again after a step that is not exclusive.
	reobserve bool
	// repeatAfter is the pause after a success, if the plan goes on listing the step.
	repeatAfter time.Duration
	// releasesStartSlot ends the pod's start slot, as any failure does.
	releasesStartSlot bool
	// untimed keeps a step that lasts as long as its container out of the metric of durations.
	untimed bool

	// retryPolicy replaces QuickRetry.
	retryPolicy func(node *Node, err error) backoff.Policy
	// keepsRetryDuring gives the steps that the plan may go back to, without this one losing its back-off.
	keepsRetryDuring func(step plan.Step) []plan.Step
	// waitingReason is what the container waits with after a failure, in place of CreateContainerError.
	waitingReason func(err error, failures int) string

	// announce records the Event of a success.
	announce func(events events.Recorder, step plan.Step, pod *Pod)
	// failureReason is that of a failure's Event, in place of Failed.
	failureReason string
	shown         explain.StepInfo
}

// Describe has the one entry of each kind of step. To add a kind, name it in package plan, plan it, and describe it here.
func Describe(kind plan.StepKind) Kind {
	const cleanup = "cleanup"
	switch kind {
	case plan.StepImage:
		return Kind{
			mode:          cancellable,
			timeout:       imageTimeout,
			action:        findImage,
			retryPolicy:   pullRetryPolicy,
			waitingReason: pullFailureReason,
			shown:         explain.StepInfo{Span: "pull", Failure: explain.PullFailure},
		}
	case plan.StepStartSlot:
		return Kind{mode: cancellable, action: awaitStartSlot, shown: explain.StepInfo{NoSpan: true}}
	case plan.StepSandbox:
		return Kind{
			mode:          exclusive,
			timeout:       CallTimeout,
			action:        createSandbox,
			failureReason: "FailedCreatePodSandBox",
			announce: func(events events.Recorder, _ plan.Step, pod *Pod) {
				if len(pod.IgnoredFields) > 0 {
					events.Warning("FieldIgnored", strings.Join(pod.IgnoredFields, "; "))
				}
			},
		}
	case plan.StepNetwork:
		return Kind{mode: exclusive, timeout: CallTimeout, action: attachNetwork, shown: explain.StepInfo{Failure: explain.NetworkFailure}}
	case plan.StepPorts:
		return Kind{mode: exclusive, timeout: CallTimeout, action: restorePorts, shown: explain.StepInfo{NoSpan: true}}
	case plan.StepMount:
		return Kind{
			mode:          interruptible,
			action:        mountVolumes,
			retryPolicy:   mountRetryPolicy,
			waitingReason: mountFailureReason,
			failureReason: "FailedMount",
			shown:         explain.StepInfo{Failure: explain.MountFailure},
		}
	case plan.StepCreate:
		return Kind{
			mode:             exclusive,
			timeout:          CallTimeout,
			action:           createContainer,
			keepsRetryDuring: stepsBeforeCreate,
			waitingReason:    createFailureReason,
			announce: func(events events.Recorder, step plan.Step, _ *Pod) {
				events.Normal("Created", "created container "+step.Container)
			},
			shown: explain.StepInfo{Failure: explain.CreateFailure},
		}
	case plan.StepStart:
		return Kind{
			mode:              exclusive,
			timeout:           CallTimeout,
			action:            startContainer,
			releasesStartSlot: true,
			waitingReason:     func(error, int) string { return plan.ReasonRunError },
		}
	case plan.StepPostStart:
		return Kind{mode: cancellable, action: runPostStart, shown: explain.StepInfo{EndSpan: explain.PostStartSpanEnd}}
	case plan.StepStartup, plan.StepLiveness, plan.StepReadiness:
		return Kind{mode: cancellable, action: runProbe, untimed: true, shown: explain.StepInfo{NoSpan: true}}
	case plan.StepResize:
		return Kind{
			mode:    exclusive,
			timeout: CallTimeout,
			action:  resize,
			announce: func(events events.Recorder, _ plan.Step, _ *Pod) {
				events.Normal("ResizeCompleted", "the containers have the resources of the pod's spec")
			},
			failureReason: "ResizeError",
			shown:         explain.StepInfo{Failure: explain.ResizeFailure},
		}
	case plan.StepVolumes:
		return Kind{mode: exclusive, timeout: CallTimeout, action: refreshVolumes, shown: explain.StepInfo{Failure: explain.VolumesFailure}}
	case plan.StepResolver:
		return Kind{mode: exclusive, timeout: CallTimeout, action: refreshResolver, shown: explain.StepInfo{NoSpan: true}}
	case plan.StepDrain:
		return Kind{mode: cancellable, action: drain, Terminates: true}
	case plan.StepPreStop:
		return Kind{mode: cancellable, action: runPreStop, Terminates: true, shown: explain.StepInfo{EndSpan: explain.PreStopSpanEnd}}
	case plan.StepSignal:
		return Kind{
			mode:       concurrent,
			timeout:    signalTimeout,
			action:     sendStopSignal,
			Terminates: true,
			// The span lasts until the container exits.
			shown: explain.StepInfo{EndSpan: explain.OnSuccess(explain.SpanEnd{Outcome: timeline.UnderWay})},
		}
	case plan.StepKill:
		return Kind{
			mode:        concurrent,
			timeout:     CallTimeout,
			action:      kill,
			Terminates:  true,
			reobserve:   true,
			repeatAfter: time.Second,
			announce: func(events events.Recorder, step plan.Step, _ *Pod) {
				events.Warning("ExceededGracePeriod", "killed container "+step.Container+", as its grace period is over")
			},
			shown: explain.StepInfo{EndSpan: explain.OnSuccess(explain.SpanEnd{Outcome: timeline.Failed, Detail: "SIGKILL, as the grace period was over"})},
		}
	case plan.StepDiscard:
		return Kind{mode: exclusive, timeout: CallTimeout, action: discardContainer, shown: explain.StepInfo{NoSpan: true}}
	case plan.StepPrune:
		return Kind{mode: exclusive, timeout: CallTimeout, action: prune, shown: explain.StepInfo{NoSpan: true}}
	case plan.StepReclaim:
		return Kind{mode: exclusive, timeout: CallTimeout, action: reclaim, shown: explain.StepInfo{Span: cleanup}}
	case plan.StepRemoveSandbox:
		return Kind{mode: exclusive, timeout: CallTimeout, action: removeSandbox, shown: explain.StepInfo{Span: cleanup}}
	case plan.StepRemovePod:
		return Kind{mode: exclusive, timeout: CallTimeout, action: removePod, shown: explain.StepInfo{Span: cleanup}}
	}
	panic("steps: no entry for the kind " + kind)
}

// Catalogue is the explain.StepCatalogue of these entries.
func Catalogue(kind plan.StepKind) explain.StepInfo { return Describe(kind).shown }

// context returns that of one action. Only a cancellable one ends with the worker's.
func (k Kind) context(ctx context.Context) (context.Context, context.CancelFunc) {
	if !k.mode.cancels() {
		ctx = context.WithoutCancel(ctx)
	}
	if k.timeout == noTimeout {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, k.timeout)
}
