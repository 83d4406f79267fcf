package plan

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

// planProbes plans the probes of a running container, and acts on their results.
func (p *planner) planProbes(c *runtime.Container, spec *v1.Container) {
	health := p.Record.Runs[c.ID].Health
	if health.unhealthy() {
		failedProbe := spec.LivenessProbe
		if health.Starting {
			failedProbe = spec.StartupProbe
		}
		p.stop(c, StopRecord{Cause: CauseUnhealthy, Detail: health.Failure, Began: p.Now}, failedProbe)
		return
	}
	if health.Starting && spec.StartupProbe != nil {
		p.add(StepFor(StepStartup, c))
		p.plan.Unready[spec.Name] = health.withLastError("its startup probe has not passed")
		return
	}
	if spec.ReadinessProbe != nil {
		p.add(StepFor(StepReadiness, c))
		if !health.Ready {
			p.plan.Unready[spec.Name] = health.withLastError("its readiness probe has not passed")
		}
	}
	if spec.LivenessProbe != nil {
		p.add(StepFor(StepLiveness, c))
	}
}

func (h HealthRecord) withLastError(message string) string {
	if h.hasLastError() {
		return message + ": " + h.LastError
	}
	return message
}

// After applies one result of a probe. A decisive result has reached the probe's threshold.
func (h HealthRecord) After(probe StepKind, result error, decisive bool) HealthRecord {
	if probe != StepLiveness && result != nil && (decisive || !h.Ready) {
		h.LastError = result.Error()
	}
	switch {
	case !decisive:
	case probe == StepReadiness && result == nil:
		h.Ready = true
		h.LastError = ""
	case probe == StepReadiness:
		h.Ready = false
	case result != nil:
		h.Failure = fmt.Sprintf("its %s probe failed: %v", probe, result)
	case probe == StepStartup:
		h.Starting = false
		h.Started = true
		h.LastError = ""
	}
	return h
}
