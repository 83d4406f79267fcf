package explain

import (
	"fmt"

	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// repeatedCrashes is for a container in a crash loop, while it runs.
func (in *Input) repeatedCrashes() *timeline.Wait {
	c := in.recovering()
	if c == nil || c.Labels.Crashes == 1 {
		return nil
	}
	what := fmt.Sprintf("container %s keeps crashing: it runs again after %d crashes in a row, and last %s", c.Labels.Name, c.Labels.Crashes, howItCrashed(c))
	return in.untilRecovered(c, stuck(what, in.helpAfterCrash(c)))
}

// recentCrash is for one crash, which is no loop yet.
func (in *Input) recentCrash() *timeline.Wait {
	c := in.recovering()
	if c == nil {
		return nil
	}
	return in.untilRecovered(c, progressing("container "+c.Labels.Name+" runs again after it "+howItCrashed(c), in.helpAfterCrash(c)))
}

// recovering returns the container with the most crashes among those that run and have yet to recover, or nil.
func (in *Input) recovering() (worst *runtime.Container) {
	for container := range podspec.Containers(&in.Pod.Spec) {
		c := in.Observed.Latest(container.Name)
		if plan.Running(c) && in.Now.Before(in.RecoveryTime(c)) && (worst == nil || c.Labels.Crashes > worst.Labels.Crashes) {
			worst = c
		}
	}
	return worst
}

func (in *Input) untilRecovered(c *runtime.Container, wait *timeline.Wait) *timeline.Wait {
	return until(wait, in.RecoveryTime(c), "it counts as recovered in %s")
}

// howItCrashed is about the run before. Berth's reason for stopping that says more than its exit code.
func howItCrashed(c *runtime.Container) string {
	exit := c.Labels.Previous.Exit
	if exit.Message != "" && (exit.Reason == runtime.ReasonCompleted || exit.Reason == runtime.ReasonError) {
		return "was " + exit.Message
	}
	return howItEnded(exit)
}

func (in *Input) helpAfterCrash(c *runtime.Container) string {
	if c.Labels.Previous.Exit.Reason == runtime.ReasonOOMKilled {
		return raiseMemoryLimit
	}
	return in.logsCommand(c.Labels.Name) + " --previous may say why"
}
