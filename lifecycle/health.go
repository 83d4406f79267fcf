package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/lifecycle/internal/probe"
	"berth/runtime"
)

// checkHealth plans the probes of a running container, and acts on what they have found.
func (p *planner) checkHealth(c *runtime.Container, spec *v1.Container) {
	health := p.record.Runs[c.ID].Health
	switch {
	case health.Failure != "":
		failed := spec.LivenessProbe
		if health.Starting {
			failed = spec.StartupProbe
		}
		grace := c.Labels.Stop.GracePeriod
		if failed != nil && failed.TerminationGracePeriodSeconds != nil {
			grace = podspec.Seconds(*failed.TerminationGracePeriodSeconds)
		}
		p.beginStop(c, stopRecord{Cause: causeUnhealthy, Detail: health.Failure, Began: p.now}, grace)
		return
	case health.Starting && spec.StartupProbe != nil:
		p.add(stepFor(stepStartup, c))
		p.plan.unready[spec.Name] = "its startup probe has not passed" + health.detail()
		return
	case spec.ReadinessProbe != nil:
		if p.add(stepFor(stepReadiness, c)); !health.Ready {
			p.plan.unready[spec.Name] = "its readiness probe has not passed" + health.detail()
		}
	}
	if spec.LivenessProbe != nil {
		p.add(stepFor(stepLiveness, c))
	}
}

func (h healthRecord) detail() string {
	if h.LastError == "" {
		return ""
	}
	return ": " + h.LastError
}

// after is pure. It applies one result of a probe; a decisive one has reached the probe's threshold.
func (h healthRecord) after(kind stepKind, result error, decisive bool) healthRecord {
	if kind != stepLiveness && result != nil && (decisive || !h.Ready) {
		h.LastError = result.Error()
	}
	switch {
	case !decisive:
	case kind == stepReadiness && result == nil:
		h.Ready, h.LastError = true, ""
	case kind == stepReadiness:
		h.Ready = false
	case result != nil:
		h.Failure = fmt.Sprintf("its %s probe failed: %v", kind, result)
	case kind == stepStartup:
		h.Starting, h.Started, h.LastError = false, true, ""
	}
	return h
}

// describeProbe is "" for a probe that has passed.
func describeProbe(result error, output string) string {
	switch output = timeline.Line(output); {
	case result == nil:
		return ""
	case output == "":
		return result.Error()
	}
	return result.Error() + ", with the output “" + output + "”"
}

// probe checks a container until a result changes its record, so a healthy pod's worker sleeps through its probes.
func (w *worker) probe(s step, c runtime.Container) action {
	container := podspec.Container(&w.state.wish.pod.Spec, s.container)
	spec := map[stepKind]*v1.Probe{stepStartup: container.StartupProbe, stepLiveness: container.LivenessProbe, stepReadiness: container.ReadinessProbe}[s.kind]
	target := probe.Target{
		Runtime: w.Runtime, Pod: w.uid, ID: c.ID, PID: c.PID, IP: func() string { return w.addressOf(c) }, Container: container, Config: w.config.Load,
	}
	health := w.state.record.Runs[c.ID].Health
	tally, resumed := w.tasks.tallies[s]
	if !resumed {
		tally.Eager = s.kind != stepLiveness && !health.Ready
		tally.Kills = s.kind != stepReadiness
	}
	started, events := c.StartedAt, w.eventsOf(s.container)
	// With its record lost, a container may still be starting, so it gets all the time that its startup probe allows.
	if startup := container.StartupProbe; s.kind == stepLiveness && startup != nil && !health.Started {
		started = started.Add(podspec.Seconds(int64(startup.InitialDelaySeconds) + int64(startup.FailureThreshold)*int64(startup.PeriodSeconds)))
	}
	return func(ctx context.Context) (func(), error) {
		for {
			if err := backoff.Wait(ctx, time.Until(tally.Due(spec, started))); err != nil {
				return nil, err
			}
			began, decisive := time.Now(), false
			output, result := target.Check(ctx, spec)
			if ctx.Err() != nil || errors.Is(result, probe.ErrInconclusive) {
				tally = tally.Skip(began)
				continue
			}
			tally, decisive = tally.Add(spec, result == nil, started, began)
			w.probeFailures.set(s, describeProbe(result, output))
			// The quick probes of a container that has just started are expected to fail.
			if result != nil && (s.kind == stepLiveness || health.Ready || began.Sub(started) >= podspec.Seconds(int64(spec.PeriodSeconds)) || decisive && tally.Kills) {
				events.warning("Unhealthy", fmt.Sprintf("the %s probe failed: %v", s.kind, result))
			}
			if health.after(s.kind, result, decisive) == health {
				continue
			}
			return func() {
				w.tasks.tallies[s] = tally
				w.state.record = w.state.record.withRun(c.ID, func(run *runRecord) { run.Health = run.Health.after(s.kind, result, decisive) })
				// A probe also fails when its container exits, and the event of that may still be on its way.
				w.sight.stale = w.sight.stale || decisive && result != nil
			}, nil
		}
	}
}
