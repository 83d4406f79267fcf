package lifecycle

import (
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/images"
	"berth/runtime"
)

// The kubelet's reasons for a waiting container.
const (
	reasonCreating     = "ContainerCreating"
	reasonInitializing = "PodInitializing"
	reasonCrashLoop    = "CrashLoopBackOff"
	reasonPullFailed   = "ErrImagePull"
	reasonPullBackOff  = "ImagePullBackOff"
	reasonNeverPull    = "ErrImageNeverPull"
	reasonConfigError  = "CreateContainerConfigError"
	reasonCreateError  = "CreateContainerError"
	reasonRunError     = "RunContainerError"
)

// start plans the next step toward a container's next run. It reports whether that is going well.
func (p *planner) start(container *v1.Container, latest *runtime.Container, obstacle string) (underWay bool) {
	next := step{kind: stepCreate, container: container.Name}
	switch {
	case latest == nil:
	case latest.State == runtime.Exited:
		delay := p.backOff.Delay(p.backOffStep(latest))
		// An exit in the future means that the clock was set back, which must not stretch the wait.
		if due := latest.Exit.Time.Add(delay); p.now.Before(due) && !latest.Exit.Time.After(p.now) {
			p.wakeAt(due)
			p.wait(container.Name, reasonCrashLoop, fmt.Sprintf("back-off %s after exit code %d; next start at %s",
				delay, latest.Exit.Code, due.UTC().Format(time.RFC3339)))
			return false
		}
		next.attempt = latest.Labels.Attempt + 1
	case p.current(latest) && !p.outdated(latest):
		next = stepFor(stepStart, latest)
	default:
		next, obstacle = stepFor(stepDiscard, latest), ""
	}
	// The image comes while the sandbox is being made.
	loginsAwaited := p.wish.config.Awaited() != "" && len(p.wish.pod.Spec.ImagePullSecrets) > 0
	if _, found := p.images[container.Name]; !found && next.kind == stepCreate && !loginsAwaited {
		next.kind = stepImage
	}
	if obstacle == "" || next.kind == stepImage {
		p.add(next)
	}
	if next.kind == stepStart && obstacle == "" {
		postStart, probed := container.Lifecycle != nil && container.Lifecycle.PostStart != nil, container.StartupProbe != nil
		if postStart || probed {
			p.record = p.record.withRun(latest.ID, func(run *runRecord) { run.PostStart.Due, run.Health.Starting = postStart, probed })
		}
	}
	failed := p.setbacks[next]
	switch {
	case failed.err != nil:
		p.wait(container.Name, failureReason(next.kind, failed), failed.err.Error())
	case next.kind == stepImage:
		p.wait(container.Name, reasonCreating, strings.TrimSuffix("getting image "+container.Image+": "+p.pulls[container.Name], ": "))
	default:
		p.wait(container.Name, reasonCreating, obstacle)
	}
	return failed.err == nil
}

// backOffStep counts the restarts in a row before the one that follows this run. The first is immediate.
// A run of twice the longest delay, 10 minutes by default, starts the count again.
func (s situation) backOffStep(ended *runtime.Container) int {
	initDone := ended.Labels.Init && ended.Labels.Stop.Sidecar == 0 && s.succeeded(ended)
	run := s.record.Runs[ended.ID]
	if initDone || run.Superseded || run.Stop.Cause == causeHalt || s.outdated(ended) || ended.Exit.Time.Sub(ended.StartedAt) >= 2*s.backOff.Max {
		return 0
	}
	return ended.Labels.BackOffStep
}

func failureReason(kind stepKind, failed setback) string {
	_, misconfigured := errors.AsType[configError](failed.err)
	switch {
	case errors.Is(failed.err, images.ErrNeverPull):
		return reasonNeverPull
	case misconfigured:
		return reasonConfigError
	case kind == stepImage && failed.count == 1:
		return reasonPullFailed
	case kind == stepImage:
		return reasonPullBackOff
	case kind == stepStart:
		return reasonRunError
	}
	return reasonCreateError
}
