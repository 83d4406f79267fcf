package lifecycle

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/status"
)

// events records what befalls a pod or one of its containers. Any goroutine may use it.
type events struct {
	store     *status.Store
	pod       *v1.Pod
	container string
}

func (w *worker) eventsOf(container string) events { return events{w.Status, w.report.pod, container} }

func (e events) normal(reason, message string) { e.record(v1.EventTypeNormal, reason, message) }

func (e events) warning(reason, message string) { e.record(v1.EventTypeWarning, reason, message) }

func (e events) record(kind, reason, message string) {
	if e.pod != nil {
		e.store.Record(status.Event{Pod: e.pod, Container: e.container, Type: kind, Reason: reason, Message: message})
	}
}

// announce reports what a decision adds to the last one.
func (w *worker) announce(next plan) {
	for _, c := range w.state.observed.Containers {
		if stop := next.record.Runs[c.ID].Stop; stop.begun() && !w.state.record.Runs[c.ID].Stop.begun() {
			w.log.Info("stopping container", "container", c.Labels.Name, "cause", stop.Detail, "deadline", stop.Deadline)
			w.eventsOf(c.Labels.Name).normal("Killing", fmt.Sprintf("stopping container %s, as %s", c.Labels.Name, stop.Detail))
		}
	}
	for name, waiting := range next.waiting {
		if waiting.Reason == reasonCrashLoop && w.report.plan.waiting[name].Reason != reasonCrashLoop {
			w.eventsOf(name).warning("BackOff", "container "+name+" keeps exiting, so its restart waits")
		}
	}
	if failure := next.record.Failure; failure.Reason != w.state.record.Failure.Reason {
		w.eventsOf("").warning(failure.Reason, failure.Message)
	}
	if w.state.unsupported != "" && !w.report.plan.ended && !leaving(w.state.wish.pod) {
		w.eventsOf("").warning(reasonUnsupported, w.state.unsupported)
	}
}

func (w *worker) announceResult(r result) {
	events := w.eventsOf(r.step.container)
	switch {
	case r.cancelled:
	case r.err != nil:
		events.warning("Failed", fmt.Sprintf("%s: %v", r.step, r.err))
	case r.step.kind == stepCreate:
		events.normal("Created", "created container "+r.step.container)
	case r.step.kind == stepStart:
		events.normal("Started", "started container "+r.step.container)
	case r.step.kind == stepKill:
		events.warning("ExceededGracePeriod", "killed container "+r.step.container+", as its grace period is over")
	case r.step.kind == stepSandbox && len(w.report.ignored) > 0:
		events.warning("FieldIgnored", strings.Join(w.report.ignored, "; "))
	}
}
