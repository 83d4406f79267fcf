package plan

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/runtime"
)

// The kubelet's reasons for a waiting container.
const (
	ReasonCreating     = "ContainerCreating"
	ReasonInitializing = "PodInitializing"
	ReasonCrashLoop    = "CrashLoopBackOff"
	ReasonPullFailed   = "ErrImagePull"
	ReasonPullBackOff  = "ImagePullBackOff"
	ReasonNeverPull    = "ErrImageNeverPull"
	ReasonConfigError  = "CreateContainerConfigError"
	ReasonCreateError  = "CreateContainerError"
	ReasonRunError     = "RunContainerError"
)

// start plans the next step toward a container's next run. It reports false after a failure and during a back-off.
func (p *planner) start(container *v1.Container, latest *runtime.Container, blocker Blocker) (starting bool) {
	next := Step{Kind: StepCreate, Container: container.Name}
	switch {
	case latest == nil:
	case latest.State == runtime.Exited:
		if p.backsOff(latest) {
			return false
		}
		next.Attempt = latest.Labels.Attempt + 1
	case p.current(latest) && !p.imageChanged(latest):
		next = StepFor(StepStart, latest)
	default:
		next = StepFor(StepDiscard, latest)
		blocker = Blocker{}
	}
	if next.Kind == StepCreate && p.canPull(container.Name) {
		// The image comes while the sandbox is being made.
		next.Kind = StepImage
		p.add(next)
		blocker = p.pullBlocker(container)
	} else if !blocker.blocks() {
		if next.Kind == StepCreate && p.NeedsMount {
			next = Step{Kind: StepMount}
			blocker = workingOn("mounting the pod's volumes")
		}
		p.add(next)
		if next.Kind == StepStart {
			p.recordStart(container, latest)
		}
	}
	if retry := p.Retries[next]; retry.Err != nil {
		p.wait(container.Name, retry.Reason, workingOn(retry.Err.Error()))
		return false
	}
	p.wait(container.Name, ReasonCreating, blocker)
	return true
}

// canPull reports whether a container lacks its image, and the pod has the logins to ask for it.
func (s *State) canPull(container string) bool {
	_, found := s.Images[container]
	loginsPending := s.Desired.Config.State() == desired.ConfigPending && len(s.Desired.Pod.Spec.ImagePullSecrets) > 0
	return !found && !loginsPending
}

func (s *State) pullBlocker(container *v1.Container) Blocker {
	message := "getting image " + container.Image
	if progress, pulling := s.Pulls[container.Name]; pulling {
		message += ": " + progress
	}
	return workingOn(message)
}

// recordStart notes what is due once the container runs. It is stored before the start, so that a crash skips neither.
func (p *planner) recordStart(container *v1.Container, created *runtime.Container) {
	hasPostStart := container.Lifecycle != nil && container.Lifecycle.PostStart != nil
	hasStartupProbe := container.StartupProbe != nil
	if hasPostStart || hasStartupProbe {
		p.Record = p.Record.WithRun(created.ID, func(run *RunRecord) {
			run.PostStart.Due = hasPostStart
			run.Health.Starting = hasStartupProbe
		})
	}
}

// backsOff reports whether the restart after a run must wait, and then plans that wait.
func (p *planner) backsOff(exited *runtime.Container) bool {
	delay := p.RestartDelay(exited)
	due := exited.Exit.Time.Add(delay)
	// An exit in the future means that the clock was set back, which must not stretch the wait.
	if exited.Exit.Time.After(p.Now) || p.reached(due) {
		return false
	}
	message := fmt.Sprintf("back-off %s after exit code %d; next start at %s", delay, exited.Exit.Code, due.UTC().Format(time.RFC3339))
	p.wait(exited.Labels.Name, ReasonCrashLoop, workingOn(message))
	return true
}

// RestartDelay is the back-off between a run's exit and the next run.
func (s *State) RestartDelay(exited *runtime.Container) time.Duration {
	return s.BackOff.Delay(s.BackOffStep(exited))
}

// BackOffStep counts the restarts in a row before the one that follows this run. The first is immediate.
// A run of twice the longest delay, 10 minutes by default, starts the count again.
func (s *State) BackOffStep(exited *runtime.Container) int {
	run := s.Record.Runs[exited.ID]
	initCompleted := exited.Labels.Init && exited.Labels.Stop.Sidecar == 0 && s.Succeeded(exited)
	stoppedOnPurpose := run.Superseded || run.Stop.Cause == CauseShutdown || run.Stop.Cause == CauseResize || s.imageChanged(exited)
	ranLong := exited.Exit.Time.Sub(exited.StartedAt) >= 2*s.BackOff.Max
	if initCompleted || stoppedOnPurpose || ranLong {
		return 0
	}
	return exited.Labels.BackOffStep
}
