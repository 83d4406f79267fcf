package lifecycle

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// bringUp plans the start of each container that should run and does not, in Kubernetes' order.
func (p *planner) bringUp() {
	obstacle := cmp.Or(p.provideSandbox(), p.wish.config.Awaited())
	initializing := p.initialize(obstacle)
	p.plan.initialized = initializing == ""
	// Containers first start in order, and a postStart hook holds up the next. One that fails to start holds up nothing.
	turn := ""
	for i := range p.wish.pod.Spec.Containers {
		container := &p.wish.pod.Spec.Containers[i]
		latest := p.observed.Latest(container.Name)
		underWay := running(latest) && p.record.Runs[latest.ID].PostStart.Due
		switch {
		case !p.shouldStart(latest):
		case initializing != "":
			p.holdBack(container, latest, initializing)
		case obstacle == "" && neverRan(latest):
			underWay = p.start(container, latest, turn)
		default:
			p.start(container, latest, obstacle)
		}
		if underWay && turn == "" {
			turn = "waiting for container " + container.Name + " to start"
		}
	}
}

// initialize plans the init containers. It says what later containers wait for, or "" once all have had their turn.
func (p *planner) initialize(obstacle string) (gate string) {
	spec := &p.wish.pod.Spec
	// A container that exists proves that all before it have had their turn, so a sidecar's restart holds nothing up.
	reached := 0
	for i, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if p.current(p.observed.Latest(container.Name)) {
			reached = i
		}
	}
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		latest, sidecar := p.observed.Latest(container.Name), podspec.IsSidecar(container)
		passed := i < reached || p.current(latest) && (sidecar && p.started(latest) || !sidecar && p.succeeded(latest))
		switch {
		case running(latest), passed && !sidecar:
		case gate != "":
			p.holdBack(container, latest, gate)
		default:
			p.start(container, latest, obstacle)
		}
		if !passed && gate == "" {
			gate = "waiting for init container " + container.Name
		}
	}
	return gate
}

// holdBack has a container wait for an init container. Its first image comes meanwhile.
func (p *planner) holdBack(container *v1.Container, latest *runtime.Container, gate string) {
	if latest == nil {
		p.start(container, nil, gate)
	}
	if p.setbacks[step{kind: stepImage, container: container.Name}].err == nil {
		p.wait(container.Name, reasonInitializing, gate)
	}
}

func running(c *runtime.Container) bool { return c != nil && c.State == runtime.Running }

func neverRan(latest *runtime.Container) bool {
	return latest == nil || latest.State == runtime.Created && latest.Labels.Attempt == 0
}

// current reports whether a run belongs to the pod's present life: a new sandbox or a restart begins another.
func (s situation) current(c *runtime.Container) bool {
	return c != nil && s.inLiveSandbox(c) && !s.record.Runs[c.ID].Superseded
}

// outdated reports whether a run has another image than the spec now names, which only the API server can bring about.
func (s situation) outdated(c *runtime.Container) bool {
	if !desired.Assigned(s.wish.pod) {
		return false
	}
	spec := podspec.Container(&s.wish.pod.Spec, c.Labels.Name)
	return spec != nil && spec.Image != c.Labels.Image
}

// started reports whether a container runs and is past its postStart hook and its startup probe.
func (s situation) started(c *runtime.Container) bool {
	run := s.record.Runs[c.ID]
	return running(c) && run.PostStart == hookRecord{} && !run.Health.Starting
}

// succeeded does not count a container that Berth stopped, however politely it exited.
func (s situation) succeeded(c *runtime.Container) bool {
	return c.State == runtime.Exited && c.Exit.Code == 0 && !s.record.Runs[c.ID].Stop.begun()
}

// shouldStart applies the pod's restart policy.
func (s situation) shouldStart(latest *runtime.Container) bool {
	switch policy := s.wish.pod.Spec.RestartPolicy; {
	case latest == nil || latest.State == runtime.Created:
		return true
	case latest.State == runtime.Running:
		return false
	case s.record.Runs[latest.ID].Superseded, s.record.Runs[latest.ID].Stop.Cause == causeImageChanged:
		return true
	default:
		return policy == v1.RestartPolicyAlways || policy == v1.RestartPolicyOnFailure && !s.succeeded(latest)
	}
}

// workDone reports whether nothing but sidecars will ever run again.
func (s situation) workDone() bool {
	if s.wish.pod == nil {
		return false
	}
	if desired.Terminal(s.wish.pod.Status.Phase) {
		return true
	}
	over := func(container v1.Container) bool {
		latest := s.observed.Latest(container.Name)
		return latest != nil && latest.State == runtime.Exited && !s.shouldStart(latest)
	}
	initFailed := slices.ContainsFunc(s.wish.pod.Spec.InitContainers, func(c v1.Container) bool {
		return !podspec.IsSidecar(&c) && over(c) && !s.succeeded(s.observed.Latest(c.Name))
	})
	return initFailed || !slices.ContainsFunc(s.wish.pod.Spec.Containers, func(c v1.Container) bool { return !over(c) })
}
