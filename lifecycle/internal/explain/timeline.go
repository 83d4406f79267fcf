package explain

import (
	"cmp"
	"slices"
	"time"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// The spans that belong to no kind of step.
const (
	spanSeen      = "seen"
	spanAdopted   = "adopted"
	spanAdmitted  = "admitted"
	spanOutage    = "runtime"
	spanRun       = "run"
	spanRestart   = "restart"
	spanFinalized = "finalized"
)

func spanOf(name string, c *runtime.Container) timeline.Key {
	return timeline.Key{Step: name, Container: c.Labels.Name, Restarts: c.Labels.Attempt}
}

func probeKinds() []plan.StepKind {
	return []plan.StepKind{plan.StepStartup, plan.StepReadiness, plan.StepLiveness}
}

// Timeline writes one pod's timeline. Only the pod's worker uses it.
type Timeline struct {
	spans timeline.Timeline
	steps StepCatalogue
	// states are those of the containers as the timeline has them, by ID.
	states map[string]runtime.State
}

// NewTimeline is for a pod that the node has just seen.
func NewTimeline(steps StepCatalogue, seen time.Time) *Timeline {
	t := &Timeline{steps: steps}
	t.spans.Mark(timeline.Key{Step: spanSeen}, seen, "")
	t.spans.Begin(timeline.Key{Step: spanAdmitted}, seen)
	return t
}

// Adopt starts over for a pod that an earlier run of the agent has started.
func (t *Timeline) Adopt(seen, now time.Time) {
	*t = Timeline{steps: t.steps}
	t.spans.Mark(timeline.Key{Step: spanSeen}, seen, "")
	t.spans.Mark(timeline.Key{Step: spanAdopted}, now, "the agent has started; of what came before, it knows only the runs and signals")
}

// Snapshot returns a copy that any goroutine may read.
func (t *Timeline) Snapshot() timeline.Timeline { return t.spans }

// Finalize ends the timeline of a pod of which nothing is left on the node, or in the API server.
func (t *Timeline) Finalize(removed, now time.Time) {
	finalized := timeline.Key{Step: spanFinalized}
	t.spans.Begin(finalized, removed)
	t.spans.End(finalized, now, timeline.Done, "")
	t.spans.Cancel(now, func(timeline.Key) bool { return true })
}

// StepBegan opens the span of a step's action.
func (t *Timeline) StepBegan(step plan.Step, now time.Time) {
	if !t.steps(step.Kind).NoSpan {
		t.Begin(step, now)
	}
}

// StepEnded ends the span of a step's action.
func (t *Timeline) StepEnded(step plan.Step, result StepResult) {
	info := t.steps(step.Kind)
	if info.NoSpan {
		return
	}
	endSpan := info.EndSpan
	if endSpan == nil {
		endSpan = DefaultSpanEnd
	}
	result.LastDetail = t.Last(step).Detail
	if end := endSpan(result); end.Outcome != timeline.UnderWay {
		t.End(step, result.At, end)
	}
}

// Begin is for an action that times a span by itself.
func (t *Timeline) Begin(step plan.Step, at time.Time) { t.spans.Begin(t.steps.span(step), at) }

// End ends a step's span if it is under way.
func (t *Timeline) End(step plan.Step, at time.Time, end SpanEnd) {
	t.spans.End(t.steps.span(step), at, end.Outcome, end.Detail)
}

// Last returns the newest span of a step.
func (t *Timeline) Last(step plan.Step) timeline.Span { return t.spans.Last(t.steps.span(step)) }

// Follow brings the spans that last as long as a state up to date.
func (t *Timeline) Follow(in *Input) {
	t.followAdmission(in)
	if err := cmp.Or(in.RuntimeErr, in.InspectErr); err != nil {
		t.keepOpen(timeline.Key{Step: spanOutage}, in.Now, err.Error())
	} else {
		t.close(timeline.Key{Step: spanOutage}, in.Now)
	}
	states := make(map[string]runtime.State, len(in.Observed.Containers))
	for i := range in.Observed.Containers {
		c := &in.Observed.Containers[i]
		t.followRun(c, in)
		t.followSignal(c, in)
		t.followRestart(c, in)
		t.followProbes(c, in)
		states[c.ID] = c.State
	}
	t.states = states
	for _, step := range in.Plan.Steps {
		if progress, pulling := in.Pulls[step.Container]; pulling && step.Kind == plan.StepImage {
			t.spans.Note(t.steps.span(step), plan.ImageOf(in.Pod, step.Container)+": "+progress)
		}
	}
	t.spans.Cancel(in.Now, in.obsolete)
}

// obsolete finds the spans that nothing else would end, such as those of a run that the runtime has forgotten.
func (in *Input) obsolete(key timeline.Key) bool {
	if key.Step == spanRestart {
		return in.Plan.Ended
	}
	followsRun := key.Step == spanRun || key.Step == string(plan.StepSignal) || slices.Contains(probeKinds(), plan.StepKind(key.Step))
	return followsRun && !slices.ContainsFunc(in.Observed.Containers, func(c runtime.Container) bool { return spanOf(key.Step, &c) == key })
}

func (t *Timeline) keepOpen(key timeline.Key, since time.Time, detail string) {
	t.spans.Begin(key, since)
	t.spans.Note(key, detail)
}

func (t *Timeline) close(key timeline.Key, now time.Time) {
	t.spans.End(key, now, timeline.Done, t.spans.Last(key).Detail)
}

// prefixed leaves out the prefix of a detail that has no text.
func prefixed(prefix, detail string) string {
	if detail == "" {
		return ""
	}
	return prefix + detail
}

func (t *Timeline) followAdmission(in *Input) {
	key := timeline.Key{Step: spanAdmitted}
	switch {
	case in.Queued() && !in.Terminating():
		t.spans.Note(key, in.whyQueued())
	case in.Queued():
		t.spans.End(key, in.Now, timeline.Cancelled, in.whyQueued())
	case in.Inspected:
		t.spans.End(key, in.Now, timeline.Done, prefixed("after a wait: ", t.spans.Last(key).Detail))
	}
}

func (in *Input) whyQueued() string {
	switch {
	case len(in.Unsupported) > 0:
		return UnsupportedMessage(in.Unsupported)
	case in.Desired.Goal.NotAdmitted():
		return in.Desired.Admission.Message
	}
	return in.Desired.Predecessor.Message()
}

func (t *Timeline) followRun(c *runtime.Container, in *Input) {
	key := spanOf(spanRun, c)
	before, known := t.states[c.ID]
	if c.State != runtime.Created && (!known || before == runtime.Created) {
		// Of a run that was over before it was seen, the runtime may know only when it was created.
		began := cmp.Or(c.StartedAt, c.Exit.Time)
		if startBegan := t.Last(plan.StepFor(plan.StepStart, c)).Began; startBegan.After(began) {
			began = startBegan
		}
		t.spans.Begin(key, began)
	}
	if c.State == runtime.Exited && before != runtime.Exited {
		outcome := timeline.Failed
		stoppedInTime := in.Record.Runs[c.ID].Stop.Begun() && c.Exit.Code != runtime.CodeKilled
		if c.Exit.Code == 0 || stoppedInTime {
			outcome = timeline.Done
		}
		t.spans.End(key, c.Exit.Time, outcome, howItEnded(in.Record.ExitOf(c)))
	}
}

// followSignal lets the signal's span last until the container exits or is killed.
func (t *Timeline) followSignal(c *runtime.Container, in *Input) {
	stop := in.Record.Runs[c.ID].Stop
	if !stop.Begun() || (stop.Signalled.IsZero() && plan.Running(c)) {
		return
	}
	key := t.steps.span(plan.StepFor(plan.StepSignal, c))
	detail := signalName(c) + ", as " + stop.Detail
	if plan.Running(c) && in.Now.Before(stop.KillTime()) {
		t.keepOpen(key, stop.Signalled, detail)
	} else {
		t.spans.End(key, in.Now, timeline.Done, detail)
	}
}

func (t *Timeline) followRestart(c *runtime.Container, in *Input) {
	if in.Plan.Ended {
		return
	}
	key := spanOf(spanRestart, c)
	key.Restarts++
	_, waits := in.Plan.Waiting[c.Labels.Name]
	if !waits || c.State != runtime.Exited || in.Observed.Latest(c.Labels.Name).ID != c.ID {
		t.close(key, in.Now)
		return
	}
	detail := "at once"
	if in.ShuttingDown || in.Record.Runs[c.ID].Stop.Cause == plan.CauseShutdown {
		detail = "at the agent's first start after the shutdown"
	} else if delay := in.RestartDelay(c); delay > 0 {
		detail = "after a back-off of " + delay.String()
	}
	t.keepOpen(key, c.Exit.Time, detail)
}

// followProbes shows a probe only while it has yet to pass or fails, so a healthy pod's timeline stands still.
func (t *Timeline) followProbes(c *runtime.Container, in *Input) {
	health := in.Record.Runs[c.ID].Health
	for _, kind := range probeKinds() {
		probe := plan.StepFor(kind, c)
		key := t.steps.span(probe)
		planned := slices.Contains(in.Plan.Steps, probe)
		failure, fails := in.ProbeFailures[probe]
		yetToPass := kind == plan.StepStartup || (kind == plan.StepReadiness && !health.Ready)
		switch {
		case planned && fails:
			t.keepOpen(key, in.Now, failure.Message)
		case planned && yetToPass:
			t.spans.Begin(key, in.Now)
		case planned || (kind == plan.StepStartup && health.Started):
			t.spans.End(key, in.Now, timeline.Done, "passed"+prefixed(" after a failure: ", t.spans.Last(key).Detail))
		case fails:
			if t.spans.Last(key).Outcome != timeline.Failed {
				t.spans.Begin(key, in.Now)
			}
			t.spans.End(key, in.Now, timeline.Failed, failure.Message)
		default:
			t.spans.End(key, in.Now, timeline.Cancelled, "")
		}
	}
}
