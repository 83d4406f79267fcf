// Package plan decides what to do for one pod. It is pure: it reads no clock, file or runtime.
package plan

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/runtime"
)

// Plan is a decision.
type Plan struct {
	// Record must be stored before any step begins.
	Record Record
	// Steps are all that should be under way now, most urgent first, whether or not they already are.
	Steps []Step
	// Waiting has an entry for each container that is yet to run, or to run again.
	Waiting map[string]Waiting
	// Unready has an entry for each running container that must get no traffic, and says why.
	Unready map[string]string
	// Starting is true for each running container whose startup probe has not passed.
	Starting map[string]bool
	// Initialized holds once every init container has completed, or started if it is a sidecar.
	Initialized bool
	// Ended means that no container will start again.
	Ended bool
	// Swapping means that a container has only just stopped for its new image, and no Service waits to hear of that.
	Swapping bool
	// Wake is when the decision, or its explanation, changes by the clock alone, or zero.
	Wake time.Time
}

// Waiting is why a container does not run. Reason is the kubelet's.
type Waiting struct {
	Reason string
	Blocker
}

// Blocker is what a container must wait for. Its zero value is nothing.
type Blocker struct {
	Kind    BlockerKind
	Message string
}

// BlockerKind tells who must act for a wait to end.
type BlockerKind int

const (
	// NotBlocked means that the container's own step is under way.
	NotBlocked BlockerKind = iota
	// BlockedByOther is a wait for another pod, container or machine. Its message begins with "waiting".
	BlockedByOther
	// BlockedByStep is a wait for the agent's own work, which its message names.
	BlockedByStep
)

// WaitingFor returns a Blocker of the kind BlockedByOther.
func WaitingFor(message string) Blocker { return Blocker{Kind: BlockedByOther, Message: message} }

func workingOn(message string) Blocker { return Blocker{Kind: BlockedByStep, Message: message} }

func (b Blocker) blocks() bool { return b.Kind != NotBlocked }

// planner has its own copy of the state, whose record it moves on as it decides.
type planner struct {
	State
	plan Plan
}

// Decide gives the same plan for the same state, and changes nothing.
func Decide(state State) Plan {
	p := &planner{State: state, plan: Plan{Waiting: map[string]Waiting{}, Unready: map[string]string{}, Starting: map[string]bool{}}}
	p.forgetRemovedRuns()
	p.hurryForShutdown()
	p.recordEnding()
	podStop := p.podStop()
	p.plan.Ended = podStop.Begun() || len(p.Unsupported) > 0
	for i := range p.Observed.Containers {
		if c := &p.Observed.Containers[i]; Running(c) {
			p.supervise(c, podStop)
		}
	}
	anyRunning := p.Observed.AnyRunning()
	switch {
	case podStop.Begun() && !anyRunning:
		p.cleanUp()
	case p.ShuttingDown:
		p.shutDown()
	case !p.plan.Ended && p.Desired.Pod != nil && !p.Desired.Goal.NotAdmitted():
		p.resize()
		p.startContainers()
	}
	if !p.Terminating() {
		p.discardDebugContainers()
	}
	if p.VolumesStale && anyRunning {
		p.add(Step{Kind: StepVolumes})
	}
	if p.ResolverStale && anyRunning {
		p.add(Step{Kind: StepResolver})
	}
	if p.PortsUnchecked && !p.plan.Ended && anyRunning {
		p.add(Step{Kind: StepPorts})
	}
	if p.HasGarbage {
		p.add(Step{Kind: StepPrune})
	}
	p.plan.Swapping = !p.plan.Ended && p.swapping()
	p.plan.Record = p.Record
	return p.plan
}

func (p *planner) forgetRemovedRuns() {
	p.Record.Runs = maps.Clone(p.Record.Runs)
	maps.DeleteFunc(p.Record.Runs, func(id string, _ RunRecord) bool {
		return !slices.ContainsFunc(p.Observed.Containers, func(c runtime.Container) bool { return c.ID == id })
	})
}

// supervise looks after a running container: its postStart hook, its probes, and any reason to stop it.
func (p *planner) supervise(c *runtime.Container, podStop StopRecord) {
	run := p.Record.Runs[c.ID]
	var spec *v1.Container
	if p.Desired.Pod != nil {
		spec = podspec.Container(&p.Desired.Pod.Spec, c.Labels.Name)
	}
	switch {
	case podStop.Begun():
		p.stop(c, podStop, nil)
	case run.Stop.Begun():
	case p.ShuttingDown:
		p.stopNow(c, CauseShutdown, ShutdownDetail)
	case p.debugEnded(c):
		p.stopNow(c, CauseDebugEnded, "its debug session has ended")
	case spec == nil:
		// A held pod has no spec to restart from, so nothing new may stop it. Its last probe results stand.
		if run.Health.Starting || (!run.Health.Ready && run.Health.hasLastError()) {
			p.plan.Unready[c.Labels.Name] = run.Health.withLastError("its last probe did not pass")
		}
	case p.Requests.VolumeLost != nil:
		p.stopNow(c, CauseVolumeLost, p.Requests.VolumeLost.Message)
	case run.Superseded:
		p.stopNow(c, CauseRestart, "a restart was asked for")
	case p.imageChanged(c):
		p.stopNow(c, CauseImageChanged, "its image was changed to "+spec.Image)
	case p.resizeRestarts(c, spec):
		p.stopNow(c, CauseResize, "its resizePolicy has it restart with its new resources")
	case run.PostStart.State() == HookFailed:
		p.stopNow(c, CausePostStart, "its postStart hook failed: "+run.PostStart.Failure)
	case !p.inLiveSandbox(c):
		p.stopNow(c, CauseSandboxLost, "its sandbox is gone")
	case run.PostStart.State() == HookDue:
		p.add(StepFor(StepPostStart, c))
		p.wait(c.Labels.Name, ReasonCreating, workingOn("running its postStart hook"))
	default:
		p.planProbes(c, spec)
	}
	p.plan.Starting[c.Labels.Name] = run.Health.Starting
	if recovered := p.RecoveryTime(c); p.Now.Before(recovered) {
		// No step is due then, but the pod's sentence changes.
		p.wakeAt(recovered)
	}
	if stop := p.Record.Runs[c.ID].Stop; stop.Begun() {
		p.continueStop(c, stop)
		p.planLastReadiness(c, spec, p.Record.Runs[c.ID])
	}
}

// add lists a step of the pod once, however many containers wait for it.
func (p *planner) add(step Step) {
	if step.Container != "" || !slices.Contains(p.plan.Steps, step) {
		p.plan.Steps = append(p.plan.Steps, step)
	}
}

func (p *planner) wait(container, reason string, blocker Blocker) {
	p.plan.Waiting[container] = Waiting{Reason: reason, Blocker: blocker}
}

func (p *planner) wakeAt(at time.Time) { p.plan.Wake = Earliest(p.plan.Wake, at) }

// reached reports whether a moment has come, and otherwise has the worker wake then.
func (p *planner) reached(moment time.Time) bool {
	if p.Now.Before(moment) {
		p.wakeAt(moment)
		return false
	}
	return true
}

// Earliest takes the zero time as never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
