package explain

import (
	"fmt"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
)

// failedProbe is for a probe that has reached its failureThreshold.
func (in *Input) failedProbe() *timeline.Wait {
	for _, step := range in.Plan.Steps {
		if failure, fails := in.ProbeFailures[step]; fails && failure.Count >= failure.Threshold {
			what := fmt.Sprintf("the %s probe of container %s fails: %s", step.Kind, step.Container, failure.Message)
			return stuck(what, "check the probe, or see "+in.logsCommand(step.Container))
		}
	}
	return nil
}

// probeWait is for a probe that fails no more often than its spec allows.
func (in *Input) probeWait() *timeline.Wait {
	for _, step := range in.Plan.Steps {
		failure, fails := in.ProbeFailures[step]
		if !fails {
			continue
		}
		what := fmt.Sprintf("the %s probe of container %s has failed: %s", step.Kind, step.Container, failure.Message)
		if _, unready := in.Plan.Unready[step.Container]; unready && step.Kind != plan.StepLiveness {
			what = fmt.Sprintf("waiting for container %s to pass its %s probe: %s", step.Container, step.Kind, failure.Message)
		}
		if failure.Count > 0 {
			what += fmt.Sprintf(" (failure %d, with a failureThreshold of %d)", failure.Count, failure.Threshold)
		}
		return progressing(what, "")
	}
	return nil
}
