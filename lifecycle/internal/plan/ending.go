package plan

import (
	"cmp"
	"fmt"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// exitReportTimeout is how long a stopped pod keeps its address and ports while its exit status has not reached the API server.
const exitReportTimeout = time.Second

// recordEnding records that the pod as a whole is removed, fails or restarts.
func (p *planner) recordEnding() {
	pod, failure := p.Desired.Pod, p.Record.Failure
	over := p.Record.Failed() || p.completed()
	static := pod != nil && desired.Static(pod)
	switch {
	case p.Desired.Goal.Removes():
		p.Record.Terminating = cmp.Or(p.Record.Terminating, p.Now)
		p.Record.Returning = false
	case p.Terminating():
	// A static pod that is over has given up its reservation, so to run again it must leave the node and be admitted again.
	case static && p.Requests.Restart && over, static && failure.Reclaimed && p.reached(failure.At.Add(p.EvictionPause)):
		p.Record.Terminating = p.Now
		p.Record.Returning = true
	case over && !p.Record.Failed() && p.interruptedByShutdown():
		p.fail(ReasonInterrupted, "the pod was stopped for a shutdown of the machine before it had finished")
	case over:
	case p.Desired.Goal == GoalReject:
		p.fail(p.Desired.Admission.Reason, p.Desired.Admission.Message)
	case p.Requests.Eviction != nil:
		p.fail(ReasonEvicted, p.Requests.Eviction.Message)
		p.Record.Failure.ForMemory = p.Requests.Eviction.ForMemory
	case pod == nil:
	case p.Requests.Restart:
		for _, c := range p.Observed.Containers {
			p.Record = p.Record.WithRun(c.ID, func(run *RunRecord) { run.Superseded = true })
		}
	case pod.Spec.ActiveDeadlineSeconds != nil && !p.Queued() && p.reached(p.StartTime.Add(podspec.Seconds(*pod.Spec.ActiveDeadlineSeconds))):
		p.fail(ReasonDeadlineExceeded, fmt.Sprintf("the pod was active for longer than its %d s", *pod.Spec.ActiveDeadlineSeconds))
	}
}

func (p *planner) fail(reason, message string) {
	p.Record.Failure = FailureRecord{Reason: reason, Message: message, At: p.Now}
}

// podStop is the stop that all containers get because the pod is over. It has not begun for any other pod.
func (p *planner) podStop() StopRecord {
	switch {
	case p.Terminating():
		return StopRecord{Cause: CauseRemoved, Detail: "the pod is being removed", Began: p.Record.Terminating}
	case p.Record.Failed():
		return StopRecord{Cause: CausePodFailed, Detail: p.Record.Failure.Message, Began: p.Record.Failure.At}
	case p.completed():
		return StopRecord{Cause: CausePodFinished, Detail: "the pod has finished", Began: p.Now}
	}
	return StopRecord{}
}

// cleanUp frees what a pod that is over no longer needs. A step that removes the containers makes StepPrune needless.
func (p *planner) cleanUp() {
	switch {
	case p.Terminating() && p.ExitsUnreported():
		// The report mostly takes milliseconds, and all of a pod goes faster in one step.
		if !p.reached(p.lastExit().Add(exitReportTimeout)) {
			p.HasGarbage = false
		} else if p.HasSandboxOrAddress() {
			p.add(Step{Kind: StepRemoveSandbox})
		}
	case p.Terminating():
		p.add(Step{Kind: StepRemovePod})
		p.HasGarbage = false
	case p.Record.Reclaiming():
		p.add(Step{Kind: StepReclaim})
		p.HasGarbage = false
	case p.HasSandboxOrAddress():
		p.add(Step{Kind: StepRemoveSandbox})
	}
}

// KeepsVolumes holds for a static pod that is to run again, unless its files are what it was evicted for.
func (s *State) KeepsVolumes() bool {
	failure := s.Record.Failure
	if s.Terminating() {
		return s.Record.Returning && (failure.Reason != ReasonEvicted || failure.ForMemory)
	}
	return failure.ForMemory && desired.Static(s.Desired.Pod)
}

// ExitsUnreported holds while the containers are the only record of exit codes that the API server may still wait for.
func (s *State) ExitsUnreported() bool {
	if len(s.Observed.Containers) == 0 || desired.StaticSource(s.Observed.Containers[0].Labels.Pod.Source) {
		return false
	}
	if s.Desired.Goal == GoalDelete {
		return !desired.Terminal(s.Desired.Pod.Status.Phase)
	}
	return s.Desired.Goal.Keeps()
}

func (s *State) lastExit() (last time.Time) {
	for _, c := range s.Observed.Containers {
		if c.Exit.Time.After(last) {
			last = c.Exit.Time
		}
	}
	return last
}

// ExitOf is a container's exit, with the reason why Berth stopped it if the exit has no message of its own.
func (r Record) ExitOf(c *runtime.Container) runtime.Exit {
	exit, stop := c.Exit, r.Runs[c.ID].Stop
	if c.State == runtime.Exited && stop.Begun() && stop.Cause != CauseRemoved && stop.Cause != CausePodFinished {
		exit.Message = cmp.Or(exit.Message, "stopped, as "+stop.Detail)
	}
	// At the end of the grace period the SIGKILL is Berth's, whatever the kernel has killed in the container before.
	if exit.Reason == runtime.ReasonOOMKilled && stop.Begun() && !exit.Time.Before(stop.KillTime()) {
		exit.Reason = runtime.ReasonError
	}
	return exit
}
