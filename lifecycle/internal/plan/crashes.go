package plan

import (
	"time"

	"berth/runtime"
)

// minRecovery is the shortest run that counts as a recovery from a crash, unless the back-off is reset sooner.
const minRecovery = time.Minute

// CrashesAfter counts the crashes in a row that the run after this one follows.
func (s *State) CrashesAfter(exited *runtime.Container) int {
	switch {
	case !s.crashed(exited):
		return 0
	case exited.Exit.Time.Before(s.RecoveryTime(exited)):
		return exited.Labels.Crashes + 1
	}
	return 1
}

// crashed holds for a run whose end is the container's own fault.
func (s *State) crashed(exited *runtime.Container) bool {
	stop := s.Record.Runs[exited.ID].Stop
	switch {
	case !s.current(exited), s.imageChanged(exited):
		// The pod or the machine has been restarted.
		return false
	case stop.Begun():
		return stop.Cause == CauseUnhealthy || stop.Cause == CausePostStart
	case exited.Exit.Reason == runtime.ReasonCompleted:
		// A clean exit counts once it is in CrashLoopBackOff.
		return s.BackOffStep(exited) > 0
	}
	return exited.Exit.Reason == runtime.ReasonError || exited.Exit.Reason == runtime.ReasonOOMKilled || exited.Exit.Reason == runtime.ReasonStartError
}

// RecoveryTime is when a run that follows a crash counts as recovered, or zero for any other run.
// It must last twice as long as the run that crashed, so that a slow crash loop does not pass for a recovery.
func (s *State) RecoveryTime(c *runtime.Container) time.Time {
	previous := c.Labels.Previous
	if c.Labels.Crashes == 0 || previous == nil {
		return time.Time{}
	}
	lasted := min(previous.Exit.Time.Sub(previous.StartedAt), s.BackOff.Max)
	return c.StartedAt.Add(min(max(2*lasted, minRecovery), 2*s.BackOff.Max))
}
