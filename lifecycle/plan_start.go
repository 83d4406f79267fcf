package lifecycle

import (
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

// The kubelet's reasons for a waiting container.
const (
	reasonCreating    = "ContainerCreating"
	reasonCrashLoop   = "CrashLoopBackOff"
	reasonPullFailed  = "ErrImagePull"
	reasonPullBackOff = "ImagePullBackOff"
	reasonNeverPull   = "ErrImageNeverPull"
	reasonConfigError = "CreateContainerConfigError"
	reasonCreateError = "CreateContainerError"
	reasonRunError    = "RunContainerError"
)

// bringUp plans the start of each container that should run and does not, and the sandbox that they need.
func (p *planner) bringUp() {
	spec := &p.wish.pod.Spec
	var pending []*v1.Container
	for i := range spec.Containers {
		if p.shouldStart(p.observed.Latest(spec.Containers[i].Name)) {
			pending = append(pending, &spec.Containers[i])
		}
	}
	if len(pending) == 0 {
		if !p.observed.AnyRunning() && (p.observed.Sandbox != nil || p.attachment != nil) {
			p.add(step{kind: stepRemoveSandbox})
		}
		return
	}
	obstacle := p.provideSandbox()
	// As in the kubelet, containers first start in order, and a postStart hook holds up the next.
	// One that fails to start holds up nothing.
	turn := ""
	for i := range spec.Containers {
		container := &spec.Containers[i]
		latest := p.observed.Latest(container.Name)
		underWay := latest != nil && latest.State == runtime.Running && p.record.Runs[latest.ID].PostStart.Due
		if len(pending) > 0 && pending[0] == container {
			pending = pending[1:]
			waitFor := obstacle
			if waitFor == "" && neverRan(latest) {
				waitFor = turn
			}
			underWay = p.start(container, latest, waitFor) && neverRan(latest)
		}
		if underWay && turn == "" {
			turn = "waiting for container " + container.Name + " to start"
		}
	}
}

func neverRan(latest *runtime.Container) bool {
	return latest == nil || latest.State == runtime.Created && latest.Labels.Attempt == 0
}

func (p *planner) shouldStart(latest *runtime.Container) bool {
	if latest == nil || latest.State != runtime.Exited {
		return latest == nil || latest.State == runtime.Created
	}
	switch p.wish.pod.Spec.RestartPolicy {
	case v1.RestartPolicyNever:
		return false
	case v1.RestartPolicyOnFailure:
		// A container that Berth stopped has not finished its work, however politely it exited.
		return latest.Exit.Code != 0 || p.record.Runs[latest.ID].Stop.begun()
	}
	return true
}

// provideSandbox plans the next step toward a ready sandbox, and says what containers wait for meanwhile.
func (p *planner) provideSandbox() (obstacle string) {
	var next step
	switch {
	case p.wish.blocked != "":
		return p.wish.blocked
	case p.sandboxReady():
		return ""
	case p.sandboxLive():
		next, obstacle = step{kind: stepNetwork}, "setting up the pod's network"
	case p.observed.AnyRunning():
		return "waiting for the containers of the lost sandbox to stop"
	case p.observed.Sandbox != nil || p.attachment != nil:
		next, obstacle = step{kind: stepRemoveSandbox}, "removing the pod's old sandbox"
	default:
		next, obstacle = step{kind: stepSandbox}, "creating the pod's sandbox"
	}
	p.add(next)
	if failed := p.setbacks[next].err; failed != nil {
		return fmt.Sprintf("%s: %v", obstacle, failed)
	}
	return obstacle
}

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
	case p.inLiveSandbox(latest):
		next = stepFor(stepStart, latest)
	default:
		next, obstacle = stepFor(stepDiscard, latest), ""
	}
	// The image comes while the sandbox is being made.
	if _, found := p.images[container.Name]; !found && next.kind == stepCreate {
		next.kind = stepImage
	}
	if obstacle == "" || next.kind == stepImage {
		p.add(next)
	}
	if next.kind == stepStart && obstacle == "" && container.Lifecycle != nil && container.Lifecycle.PostStart != nil {
		p.record = p.record.withRun(latest.ID, func(run *runRecord) { run.PostStart.Due = true })
	}
	failed := p.setbacks[next]
	switch {
	case failed.err != nil:
		p.wait(container.Name, failureReason(next.kind, failed), failed.err.Error())
	case next.kind == stepImage:
		p.wait(container.Name, reasonCreating, "getting image "+container.Image)
	default:
		p.wait(container.Name, reasonCreating, obstacle)
	}
	return failed.err == nil
}

// backOffStep counts the restarts in a row before the one that follows this run. The first is immediate.
// A run of twice the longest delay, 10 minutes by default, starts the count again.
func (s situation) backOffStep(ended *runtime.Container) int {
	if ended.Exit.Time.Sub(ended.StartedAt) >= 2*s.backOff.Max {
		return 0
	}
	return ended.Labels.BackOffStep
}

func failureReason(kind stepKind, failed setback) string {
	_, misconfigured := errors.AsType[configError](failed.err)
	switch {
	case errors.Is(failed.err, errNeverPull):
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
