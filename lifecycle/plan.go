package lifecycle

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/backoff"
	"berth/internal/network"
	"berth/runtime"
)

// situation is all that a decision depends on.
type situation struct {
	wish     wish
	observed runtime.Pod
	// attachment is nil for a pod that is not on the network.
	attachment *network.Attachment
	record     record
	// images are those found or pulled for each container's next run.
	images   map[string]runtime.Image
	setbacks map[step]setback
	// refusal says why the pod must not start.
	refusal    string
	hasGarbage bool
	backOff    backoff.Policy
	now        time.Time
}

// plan is a decision.
type plan struct {
	// record must be stored before any step begins.
	record record
	// steps are all that should be under way now, most urgent first, whether or not they already are.
	steps []step
	// waiting and unready are as in status.Facts.
	waiting map[string]v1.ContainerStateWaiting
	unready map[string]string
	// wake is when the decision changes by the clock alone, or zero.
	wake time.Time
}

type planner struct {
	situation
	plan plan
}

// decide is pure: the same situation gives the same plan, and nothing else happens.
func decide(s situation) plan {
	p := &planner{situation: s, plan: plan{waiting: map[string]v1.ContainerStateWaiting{}, unready: map[string]string{}}}
	p.record.Runs = maps.Clone(s.record.Runs)
	maps.DeleteFunc(p.record.Runs, func(id string, _ runRecord) bool {
		return !slices.ContainsFunc(s.observed.Containers, func(c runtime.Container) bool { return c.ID == id })
	})
	if s.wish.remove && p.record.Terminating.IsZero() {
		p.record.Terminating = s.now
	}
	for i := range s.observed.Containers {
		if c := &s.observed.Containers[i]; c.State == runtime.Running {
			p.tend(c)
		}
	}
	switch {
	case p.terminating() && !s.observed.AnyRunning():
		p.add(step{kind: stepRemovePod})
		p.hasGarbage = false
	case !p.terminating() && s.wish.pod != nil && s.refusal == "":
		p.bringUp()
	}
	if p.hasGarbage {
		p.add(step{kind: stepPrune})
	}
	p.plan.record = p.record
	return p.plan
}

func (p *planner) terminating() bool { return !p.record.Terminating.IsZero() }

func (p *planner) add(s step) { p.plan.steps = append(p.plan.steps, s) }

func (p *planner) wakeAt(at time.Time) { p.plan.wake = earliest(p.plan.wake, at) }

// earliest takes the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func stepFor(kind stepKind, c *runtime.Container) step {
	return step{kind: kind, container: c.Labels.Name, attempt: c.Labels.Attempt}
}

func (p *planner) wait(container, reason, message string) {
	p.plan.waiting[container] = v1.ContainerStateWaiting{Reason: reason, Message: message}
}

// tend looks after a running container: its postStart hook, and any reason to stop it.
func (p *planner) tend(c *runtime.Container) {
	run := p.record.Runs[c.ID]
	switch {
	case p.terminating():
		p.beginStop(c, causeRemoved, "the pod is being removed", p.record.Terminating)
	case p.wish.pod == nil:
		// A held pod has no spec to restart from, so nothing new may stop it.
	case run.PostStart.Failure != "":
		p.beginStop(c, causePostStart, "its postStart hook failed: "+run.PostStart.Failure, p.now)
	case !p.inLiveSandbox(c):
		p.beginStop(c, causeSandboxLost, "its sandbox is gone", p.now)
	case run.PostStart.Due && !run.Stop.begun():
		p.add(stepFor(stepPostStart, c))
		p.wait(c.Labels.Name, reasonCreating, "running its postStart hook")
	}
	if stop := p.record.Runs[c.ID].Stop; stop.begun() {
		p.continueStop(c, stop)
	}
}

func (s situation) sandboxLive() bool { return s.observed.Sandbox != nil && s.observed.Sandbox.Ready }

func (s situation) inLiveSandbox(c *runtime.Container) bool {
	return s.sandboxLive() && c.Labels.SandboxID == s.observed.Sandbox.ID
}

// sandboxIPs returns the addresses of the live sandbox. Containers remember them if the network's record is lost.
func (s situation) sandboxIPs() []string {
	if s.sandboxLive() && s.attachment != nil && s.attachment.SandboxID == s.observed.Sandbox.ID && len(s.attachment.IPs) > 0 {
		return s.attachment.IPs
	}
	for i := range s.observed.Containers {
		if c := &s.observed.Containers[i]; s.inLiveSandbox(c) {
			return c.Labels.PodIPs
		}
	}
	return nil
}

// sandboxReady reports whether containers can start.
func (s situation) sandboxReady() bool {
	return s.sandboxLive() && (s.observed.Sandbox.Labels.HostNetwork || len(s.sandboxIPs()) > 0)
}
