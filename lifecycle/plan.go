package lifecycle

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/runtime"
)

// situation is all that a decision depends on.
type situation struct {
	wish     wish
	observed runtime.Pod
	// attachment is nil for a pod that is not on the network.
	attachment *podnet.Attachment
	record     record
	// images are those found or pulled for each container's next run, and pulls say how a pull is going.
	images   map[string]runtime.Image
	pulls    map[string]string
	setbacks map[step]setback
	// unsupported says why the pod can never start on this node.
	unsupported string
	// awaited is what the pod lacks from the cluster's network, and drainLimit how long its Services may hold up its stop.
	awaited    string
	drainLimit time.Duration
	// needsTurn holds until the pod may make its first sandbox.
	needsTurn bool
	// eviction and restart are requests that have come in since the last decision.
	eviction eviction
	restart  bool

	hasGarbage, volumesStale bool
	// portsUnsure marks a pod with host ports that this run of the agent has neither opened nor checked.
	portsUnsure bool
	backOff     backoff.Policy
	// evictionPause is how long an evicted pod stays down.
	evictionPause time.Duration
	// podStarted is when the node took the pod on.
	podStarted, now time.Time
}

// plan is a decision.
type plan struct {
	// record must be stored before any step begins.
	record record
	// steps are all that should be under way now, most urgent first, whether or not they already are.
	steps []step
	// waiting, unready, starting and initialized are as in status.Facts.
	waiting     map[string]v1.ContainerStateWaiting
	unready     map[string]string
	starting    map[string]bool
	initialized bool
	// ended means that no container will start again.
	ended bool
	// wake is when the decision changes by the clock alone, or zero.
	wake time.Time
}

type planner struct {
	situation
	plan plan
}

// decide is pure: the same situation gives the same plan, and nothing else happens.
func decide(s situation) plan {
	p := &planner{situation: s, plan: plan{waiting: map[string]v1.ContainerStateWaiting{}, unready: map[string]string{}, starting: map[string]bool{}}}
	p.record.Runs = maps.Clone(s.record.Runs)
	maps.DeleteFunc(p.record.Runs, func(id string, _ runRecord) bool {
		return !slices.ContainsFunc(s.observed.Containers, func(c runtime.Container) bool { return c.ID == id })
	})
	p.settleFate()
	ending := p.ending()
	p.plan.ended = ending.begun() || s.unsupported != ""
	for i := range s.observed.Containers {
		if c := &s.observed.Containers[i]; c.State == runtime.Running {
			p.tend(c, ending)
		}
	}
	switch {
	case ending.begun() && !s.observed.AnyRunning():
		p.clearAway()
	case s.wish.halt:
		p.standDown()
	case !p.plan.ended && s.wish.pod != nil && s.wish.misfit == misfit{}:
		p.bringUp()
	}
	if s.volumesStale && s.observed.AnyRunning() {
		p.add(step{kind: stepVolumes})
	}
	if s.portsUnsure && !p.plan.ended && s.observed.AnyRunning() {
		p.add(step{kind: stepPorts})
	}
	if p.hasGarbage {
		p.add(step{kind: stepPrune})
	}
	p.plan.record = p.record
	return p.plan
}

// reached also makes sure that the worker wakes when the answer changes.
func (p *planner) reached(moment time.Time) bool {
	if p.now.Before(moment) {
		p.wakeAt(moment)
		return false
	}
	return true
}

// queued reports whether the node has yet to take the pod on.
func (s situation) queued() bool {
	return len(s.observed.Containers) == 0 && (s.wish.blocked != "" || s.wish.misfit != misfit{} || s.unsupported != "")
}

func (s situation) terminating() bool { return !s.record.Terminating.IsZero() }

func (p *planner) add(s step) { p.plan.steps = append(p.plan.steps, s) }

func (p *planner) wakeAt(at time.Time) { p.plan.wake = earliest(p.plan.wake, at) }

// earliest takes the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (p *planner) wait(container, reason, message string) {
	p.plan.waiting[container] = v1.ContainerStateWaiting{Reason: reason, Message: message}
}

// tend looks after a running container: its postStart hook, its probes, and any reason to stop it.
func (p *planner) tend(c *runtime.Container, ending stopRecord) {
	run := p.record.Runs[c.ID]
	stopFor := func(cause stopCause, detail string) {
		p.beginStop(c, stopRecord{Cause: cause, Detail: detail, Began: p.now}, c.Labels.Stop.GracePeriod)
	}
	var spec *v1.Container
	if p.wish.pod != nil {
		spec = podspec.Container(&p.wish.pod.Spec, c.Labels.Name)
	}
	switch {
	case ending.begun():
		p.stopWithPod(c, ending)
	case run.Stop.begun():
	case p.wish.halt:
		stopFor(causeHalt, haltDetail)
	case spec == nil:
		// A held pod has no spec to restart from, so nothing new may stop it. Its last probe results stand.
		if run.Health.Starting || !run.Health.Ready && run.Health.LastError != "" {
			p.plan.unready[c.Labels.Name] = "its last probe did not pass" + run.Health.detail()
		}
	case run.Superseded:
		stopFor(causeRestart, "a restart was asked for")
	case p.outdated(c):
		stopFor(causeImageChanged, "its image was changed to "+spec.Image)
	case run.PostStart.Failure != "":
		stopFor(causePostStart, "its postStart hook failed: "+run.PostStart.Failure)
	case !p.inLiveSandbox(c):
		stopFor(causeSandboxLost, "its sandbox is gone")
	case run.PostStart.Due:
		p.add(stepFor(stepPostStart, c))
		p.wait(c.Labels.Name, reasonCreating, "running its postStart hook")
	default:
		p.checkHealth(c, spec)
	}
	p.plan.starting[c.Labels.Name] = run.Health.Starting
	if stop := p.record.Runs[c.ID].Stop; stop.begun() {
		p.continueStop(c, stop)
	}
}

// runOf returns the run that a step is for, or a zero one if there is none.
func (s situation) runOf(of step) runtime.Container {
	for _, c := range s.observed.Containers {
		if stepFor(of.kind, &c) == of {
			return c
		}
	}
	return runtime.Container{}
}
