package plan

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// startContainers plans the start of each container that should run and does not, in Kubernetes' order.
func (p *planner) startContainers() {
	podBlocker := p.ensureSandbox()
	if !podBlocker.blocks() && p.Desired.Config.State() == desired.ConfigPending {
		podBlocker = WaitingFor(p.Desired.Config.PendingReason())
	}
	initBlocker := p.startInitContainers(podBlocker)
	p.plan.Initialized = !initBlocker.blocks()
	// Containers first start in order, and a postStart hook holds up the next. One that fails to start holds up nothing.
	var orderBlocker Blocker
	for i := range p.Desired.Pod.Spec.Containers {
		container := &p.Desired.Pod.Spec.Containers[i]
		latest := p.Observed.Latest(container.Name)
		starting := Running(latest) && p.Record.Runs[latest.ID].PostStart.Due
		switch {
		case !p.shouldStart(latest):
		case initBlocker.blocks():
			p.waitForInit(container, latest, initBlocker)
		case !podBlocker.blocks() && neverRan(latest):
			starting = p.start(container, latest, orderBlocker)
		default:
			p.start(container, latest, podBlocker)
		}
		if starting && !orderBlocker.blocks() {
			orderBlocker = WaitingFor("waiting for container " + container.Name + " to start")
		}
	}
	p.startEphemeralContainers(podBlocker)
}

// startInitContainers returns what the regular containers must wait for.
func (p *planner) startInitContainers(podBlocker Blocker) (initBlocker Blocker) {
	spec := &p.Desired.Pod.Spec
	// A container that exists proves that all before it have passed, so a sidecar's restart holds nothing up.
	furthest := 0
	for i, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if p.current(p.Observed.Latest(container.Name)) {
			furthest = i
		}
	}
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		latest := p.Observed.Latest(container.Name)
		passed := i < furthest || p.initPassed(container, latest)
		switch {
		case Running(latest), passed && !podspec.IsSidecar(container):
		case initBlocker.blocks():
			p.waitForInit(container, latest, initBlocker)
		default:
			p.start(container, latest, podBlocker)
		}
		if !passed && !initBlocker.blocks() {
			initBlocker = WaitingFor("waiting for init container " + container.Name)
		}
	}
	return initBlocker
}

// initPassed reports whether an init container lets the next one start.
func (s *State) initPassed(container *v1.Container, latest *runtime.Container) bool {
	if !s.current(latest) {
		return false
	}
	if podspec.IsSidecar(container) {
		return s.started(latest)
	}
	return s.Succeeded(latest)
}

// waitForInit has a container wait for an init container. Its first image is pulled meanwhile.
func (p *planner) waitForInit(container *v1.Container, latest *runtime.Container, initBlocker Blocker) {
	if latest == nil {
		p.start(container, nil, initBlocker)
	}
	if p.Retries[Step{Kind: StepImage, Container: container.Name}].Err == nil {
		p.wait(container.Name, ReasonInitializing, initBlocker)
	}
}

func neverRan(latest *runtime.Container) bool {
	return latest == nil || (latest.State == runtime.Created && latest.Labels.Attempt == 0)
}

// current reports whether a run is in the live sandbox, and not from before a restart of the pod.
func (s *State) current(c *runtime.Container) bool {
	return c != nil && s.inLiveSandbox(c) && !s.Record.Runs[c.ID].Superseded
}

// imageChanged reports whether a run has another image than the spec now names, which only the API server can bring about.
func (s *State) imageChanged(c *runtime.Container) bool {
	if !desired.Assigned(s.Desired.Pod) {
		return false
	}
	spec := podspec.Container(&s.Desired.Pod.Spec, c.Labels.Name)
	return spec != nil && spec.Image != c.Labels.Image
}

// swapTimeout is how long the API server need not hear that a container is down for its new image. Most are back sooner.
const swapTimeout = time.Second

func (p *planner) swapping() bool {
	return slices.ContainsFunc(p.Observed.Containers, func(c runtime.Container) bool {
		stop := p.Record.Runs[c.ID].Stop
		_, waits := p.plan.Waiting[c.Labels.Name]
		down := waits || Running(&c)
		return down && stop.Cause == CauseImageChanged && stop.Drained.IsZero() && !p.reached(stop.Began.Add(swapTimeout))
	})
}

// started reports whether a container runs and is past its postStart hook and its startup probe.
func (s *State) started(c *runtime.Container) bool {
	run := s.Record.Runs[c.ID]
	return Running(c) && run.PostStart.State() == HookDone && !run.Health.Starting
}

// Succeeded does not count a container that Berth stopped, whatever its exit code.
func (s *State) Succeeded(c *runtime.Container) bool {
	return c.State == runtime.Exited && c.Exit.Code == 0 && !s.Record.Runs[c.ID].Stop.Begun()
}

// shouldStart applies the restart policy and rules.
func (s *State) shouldStart(latest *runtime.Container) bool {
	switch {
	case latest == nil || latest.State == runtime.Created:
		return true
	case latest.State == runtime.Running:
		return false
	case s.Record.Runs[latest.ID].Superseded, s.Record.Runs[latest.ID].Stop.Cause == CauseImageChanged, s.Record.Runs[latest.ID].Stop.Cause == CauseResize:
		return true
	}
	spec := &s.Desired.Pod.Spec
	return podspec.Restarts(spec, podspec.Container(spec, latest.Labels.Name), latest.Exit.Code, !s.Succeeded(latest))
}

// completed reports whether nothing but sidecars will ever run again.
func (s *State) completed() bool {
	pod := s.Desired.Pod
	if pod == nil {
		return false
	}
	if desired.Terminal(pod.Status.Phase) {
		return true
	}
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		latest := s.Observed.Latest(container.Name)
		if !podspec.IsSidecar(container) && s.exitedForGood(latest) && !s.Succeeded(latest) {
			return true
		}
	}
	for i := range pod.Spec.Containers {
		if !s.exitedForGood(s.Observed.Latest(pod.Spec.Containers[i].Name)) {
			return false
		}
	}
	return true
}

func (s *State) exitedForGood(latest *runtime.Container) bool {
	return latest != nil && latest.State == runtime.Exited && !s.shouldStart(latest)
}
