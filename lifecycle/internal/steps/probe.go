package steps

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/metrics"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/lifecycle/internal/events"
	"berth/lifecycle/internal/handler"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/probe"
)

// prober runs one probe of one run. It can last as long as the container, so it holds on to no job.
type prober struct {
	step     plan.Step
	spec     *v1.Probe
	target   probe.Target
	tally    probe.Tally
	health   plan.HealthRecord
	warned   bool
	started  time.Time
	events   events.Recorder
	failures *notes[plan.Step, probe.Failure]
	counts   *metrics.Probes
}

func runProbe(j *job) action {
	container := j.container()
	run := j.run()
	kind := j.step.Kind
	p := &prober{
		step: j.step,
		spec: probeOf(container, kind),
		target: probe.Target{
			Runtime:   j.Runtime,
			Pod:       j.uid,
			ID:        run.ID,
			PID:       run.PID,
			IP:        j.podIP(&run),
			Container: container,
			Config:    j.live.config.Load,
		},
		health:   j.pod.Record.Runs[run.ID].Health,
		started:  run.StartedAt,
		events:   j.events(),
		failures: &j.live.probeFailures,
		counts:   &j.Metrics.Probes,
	}
	p.tally = probe.Tally{Eager: kind != plan.StepLiveness && !p.health.Ready, Kills: kind != plan.StepReadiness}
	if tally, resumed := j.progress.tallies[j.step]; resumed {
		p.tally = tally
	}
	// With its record lost, a container may still be starting, so it gets all the time that its startup probe allows.
	if startup := container.StartupProbe; kind == plan.StepLiveness && startup != nil && !p.health.Started {
		allowance := int64(startup.InitialDelaySeconds) + int64(startup.FailureThreshold)*int64(startup.PeriodSeconds)
		p.started = p.started.Add(podspec.Seconds(allowance))
	}
	return p.run
}

func probeOf(container *v1.Container, kind plan.StepKind) *v1.Probe {
	switch kind {
	case plan.StepStartup:
		return container.StartupProbe
	case plan.StepLiveness:
		return container.LivenessProbe
	}
	return container.ReadinessProbe
}

// run probes until a result changes the container's record, so a healthy pod's worker sleeps through its probes.
func (p *prober) run(ctx context.Context) (commit, error) {
	for {
		if err := backoff.Wait(ctx, time.Until(p.tally.Due(p.spec, p.started))); err != nil {
			return nil, err
		}
		began := time.Now()
		output, result := p.check(ctx)
		if ctx.Err() == nil {
			p.counts.Count(p.target.Pod, metrics.Probe{Container: p.step.Container, Kind: string(p.step.Kind)}, probe.ResultOf(result), time.Since(began))
		}
		if ctx.Err() != nil || errors.Is(result, probe.ErrInconclusive) {
			p.tally = p.tally.Skip(began)
			continue
		}
		tally, decisive := p.tally.Add(p.spec, result == nil, p.started, began)
		p.tally = tally
		p.report(result, output, began)
		if p.health.After(p.step.Kind, result, decisive) != p.health {
			return p.commit(result, decisive), nil
		}
	}
}

// check lets a redirect to another host pass, and says so once: such a probe does not test what it was meant to.
func (p *prober) check(ctx context.Context) (output string, err error) {
	output, err = p.target.Check(ctx, p.spec)
	if !errors.Is(err, handler.ErrRedirected) {
		return output, err
	}
	if !p.warned {
		p.warned = true
		// Clients match on these words.
		p.events.Warning("ProbeWarning", fmt.Sprintf("the %s probe has passed with a warning: Probe terminated redirects, Response body: %s", p.step.Kind, timeline.Line(output)))
	}
	return "", nil
}

// report comes after the tally has taken the result.
func (p *prober) report(result error, output string, began time.Time) {
	if result == nil {
		p.failures.remove(p.step)
		return
	}
	failure := probe.Failure{Message: result.Error(), Count: p.tally.Failures(), Threshold: p.spec.FailureThreshold}
	if line := timeline.Line(output); line != "" {
		failure.Message += ", with the output “" + line + "”"
	}
	// A container that has just started is expected not to be ready.
	if p.step.Kind == plan.StepReadiness && !p.health.Ready && began.Sub(p.started) < podspec.Seconds(int64(p.spec.PeriodSeconds)) {
		failure.Count = 0
	}
	// Nothing waits for a liveness probe, so its failure is worth a word only if it counts.
	if p.step.Kind != plan.StepLiveness || failure.Count > 0 {
		p.failures.set(p.step, failure)
	}
	if failure.Count > 0 && p.tally.Counted() {
		p.events.Warning("Unhealthy", fmt.Sprintf("the %s probe failed: %v", p.step.Kind, result))
	}
}

func (p *prober) commit(result error, decisive bool) commit {
	return func(done *completion) {
		done.progress.tallies[p.step] = p.tally
		done.updateRun(p.target.ID, func(run *plan.RunRecord) { run.Health = run.Health.After(p.step.Kind, result, decisive) })
		if decisive && result != nil {
			// A probe also fails when its container exits, and the event of that may still be on its way.
			done.reobserve = true
		}
	}
}
