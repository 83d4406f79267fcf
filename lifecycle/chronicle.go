package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/timeline"
	"berth/runtime"
)

// The steps in a timeline that are no stepKind, or have a plainer name there.
const (
	spanSeen      = "seen"
	spanAdopted   = "adopted"
	spanAdmitted  = "admitted"
	spanOutage    = "runtime"
	spanPull      = "pull"
	spanRun       = "run"
	spanRestart   = "restart"
	spanCleanup   = "cleanup"
	spanFinalized = "finalized"
)

func (s step) span() timeline.Key {
	key := timeline.Key{Step: string(s.kind), Container: s.container, Restarts: s.attempt}
	switch s.kind {
	case stepImage:
		key.Step = spanPull
	case stepRemoveSandbox, stepRemovePod, stepReclaim:
		key.Step = spanCleanup
	}
	return key
}

func spanOf(name string, c *runtime.Container) timeline.Key {
	return timeline.Key{Step: name, Container: c.Labels.Name, Restarts: c.Labels.Attempt}
}

// charted reports whether a step's span lasts as long as its action. That of a probe follows the pod's state.
func (k stepKind) charted() bool {
	return !k.probes() && k != stepTurn && k != stepPrune && k != stepDiscard && k != stepPorts
}

// chronicle writes a pod's timeline.
type chronicle struct {
	timeline.Timeline
	// states are those of the containers as the timeline has them, by ID.
	states map[string]runtime.State
}

func newChronicle(seen time.Time) (c chronicle) {
	c.Mark(timeline.Key{Step: spanSeen}, seen, "")
	c.Begin(timeline.Key{Step: spanAdmitted}, seen)
	return c
}

// adoptedChronicle is for a pod that an earlier run of the agent has started.
func adoptedChronicle(seen, now time.Time) (c chronicle) {
	c.Mark(timeline.Key{Step: spanSeen}, seen, "")
	c.Mark(timeline.Key{Step: spanAdopted}, now, "the agent has started; of what came before, it knows only the runs and signals")
	return c
}

func (c *chronicle) stepBegan(s step, now time.Time) {
	if s.kind.charted() {
		c.Begin(s.span(), now)
	}
}

// stepEnded takes the situation after the result's change.
func (c *chronicle) stepEnded(r result, s situation, now time.Time) {
	key, run := r.step.span(), s.record.Runs[s.runOf(r.step).ID]
	hook := map[stepKind]hookRecord{stepPostStart: run.PostStart, stepPreStop: run.Stop.PreStop}[r.step.kind]
	switch {
	case !r.step.kind.charted():
	case r.cancelled && r.step.kind == stepPreStop && !now.Before(run.Stop.Deadline):
		c.End(key, now, timeline.Failed, "cut off, as the grace period was over")
	case r.cancelled:
		c.End(key, now, timeline.Cancelled, c.Last(key).Detail)
	case r.err != nil:
		c.End(key, now, timeline.Failed, r.err.Error())
	case hook.Due, r.step.kind == stepSignal:
		// A command takes two turns, and a signal lasts until the container exits.
	case hook.Failure != "":
		c.End(key, now, timeline.Failed, hook.Failure)
	case r.step.kind == stepKill:
		c.End(key, now, timeline.Failed, "SIGKILL, as the grace period was over")
	default:
		c.End(key, now, timeline.Done, c.earlier(key, "after a failure: "))
	}
}

// follow brings the spans that last as long as a state up to date.
func (c *chronicle) follow(v view) {
	queued := timeline.Key{Step: spanAdmitted}
	switch why := cmp.Or(v.unsupported, v.wish.misfit.message, v.wish.blocked); {
	case v.queued() && !v.terminating():
		c.Note(queued, why)
	case v.queued():
		c.End(queued, v.now, timeline.Cancelled, why)
	case v.seen:
		c.End(queued, v.now, timeline.Done, c.earlier(queued, "after a wait: "))
	}
	c.hold(timeline.Key{Step: spanOutage}, v.outage() != "", v.now, v.outage(), v.now)
	states := make(map[string]runtime.State, len(v.observed.Containers))
	for i := range v.observed.Containers {
		container := &v.observed.Containers[i]
		c.followRun(container, v)
		c.followProbes(container, v)
		states[container.ID] = container.State
	}
	c.states = states
	for _, s := range v.plan.steps {
		if phrase := v.pulls[s.container]; s.kind == stepImage && phrase != "" {
			c.Note(s.span(), imageOf(v.pod, s.container)+": "+phrase)
		}
	}
	// Nothing else would end the spans of a run that the runtime has forgotten.
	c.Cancel(v.now, func(key timeline.Key) bool {
		lasting := key.Step == spanRun || key.Step == string(stepSignal) || stepKind(key.Step).probes()
		return lasting && !slices.ContainsFunc(v.observed.Containers, func(run runtime.Container) bool { return spanOf(key.Step, &run) == key }) ||
			key.Step == spanRestart && v.plan.ended
	})
}

// hold keeps a span under way for as long as its state holds.
func (c *chronicle) hold(key timeline.Key, holds bool, since time.Time, detail string, now time.Time) {
	if !holds {
		c.End(key, now, timeline.Done, c.Last(key).Detail)
		return
	}
	c.Begin(key, since)
	c.Note(key, detail)
}

func (c *chronicle) earlier(key timeline.Key, prefix string) string {
	if detail := c.Last(key).Detail; detail != "" {
		return prefix + detail
	}
	return ""
}

func (c *chronicle) followRun(container *runtime.Container, v view) {
	run, before := spanOf(spanRun, container), c.states[container.ID]
	if container.State != runtime.Created && (before == "" || before == runtime.Created) {
		// Of a run that was over before it was seen, the runtime may know only when it was created.
		moments := []time.Time{cmp.Or(container.StartedAt, container.Exit.Time), c.Last(stepFor(stepStart, container).span()).Began}
		c.Begin(run, slices.MaxFunc(moments, time.Time.Compare))
	}
	if container.State == runtime.Exited && before != runtime.Exited {
		outcome := timeline.Failed
		if container.Exit.Code == 0 || v.record.Runs[container.ID].Stop.begun() && container.Exit.Code != runtime.CodeKilled {
			outcome = timeline.Done
		}
		c.End(run, container.Exit.Time, outcome, howItEnded(container.Exit))
	}
	stop := v.record.Runs[container.ID].Stop
	if signal := spanOf(string(stepSignal), container); stop.begun() && (!stop.Signalled.IsZero() || !running(container)) {
		detail := signalName(container) + ", as " + stop.Detail
		c.Note(signal, detail)
		c.hold(signal, running(container) && v.now.Before(stop.killTime()), stop.Signalled, detail, v.now)
	}

	restart := spanOf(spanRestart, container)
	restart.Restarts++
	_, waits := v.plan.waiting[container.Labels.Name]
	detail := "at once"
	if v.wish.halt || stop.Cause == causeHalt {
		detail = "at the agent's first start after the shutdown"
	} else if delay := v.backOff.Delay(v.backOffStep(container)); delay > 0 {
		detail = "after a back-off of " + delay.String()
	}
	if !v.plan.ended {
		c.hold(restart, waits && container.State == runtime.Exited && v.observed.Latest(container.Labels.Name) == container, container.Exit.Time, detail, v.now)
	}
}

// followProbes shows a probe only while it has yet to pass or fails, so a healthy pod's timeline stands still.
func (c *chronicle) followProbes(container *runtime.Container, v view) {
	health := v.record.Runs[container.ID].Health
	for _, kind := range []stepKind{stepStartup, stepReadiness, stepLiveness} {
		probe := stepFor(kind, container)
		key, planned, failure := probe.span(), slices.Contains(v.plan.steps, probe), v.probeFailures[probe]
		switch {
		case planned && (failure != "" || kind == stepStartup || kind == stepReadiness && !health.Ready):
			c.Begin(key, v.now)
			c.Note(key, cmp.Or(failure, c.Last(key).Detail))
		case planned || kind == stepStartup && health.Started:
			c.End(key, v.now, timeline.Done, "passed"+c.earlier(key, " after a failure: "))
		case failure != "":
			if c.Last(key).Outcome != timeline.Failed {
				c.Begin(key, v.now)
			}
			c.End(key, v.now, timeline.Failed, failure)
		default:
			c.End(key, v.now, timeline.Cancelled, "")
		}
	}
}

// howItEnded leaves out the termination message, which can be a part of the container's log.
func howItEnded(exit runtime.Exit) string {
	switch exit.Reason {
	case runtime.ReasonOOMKilled:
		return "was killed for lack of memory"
	case runtime.ReasonStartError:
		return "could not be started: " + exit.Message
	case runtime.ReasonCompleted, runtime.ReasonError:
		return fmt.Sprintf("exited with code %d", exit.Code)
	}
	return "ended unseen: " + cmp.Or(exit.Message, "its exit code is lost")
}

func signalName(c *runtime.Container) string {
	return cmp.Or(unix.SignalName(c.Labels.Stop.Signal), fmt.Sprintf("signal %d", c.Labels.Stop.Signal))
}
