package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
)

// settleFate records what befalls the pod as a whole.
func (p *planner) settleFate() {
	pod, failure := p.wish.pod, p.record.Failure
	over, static := failure.Reason != "" || p.workDone(), pod != nil && !desired.Assigned(pod)
	switch {
	case p.wish.remove:
		p.record.Terminating, p.record.Returning = cmp.Or(p.record.Terminating, p.now), false
	case p.terminating():
	// A static pod that is over has given up its claims, so to run again it must leave the node and be admitted again.
	case static && p.restart && over, static && failure.Reclaimed && p.reached(failure.At.Add(p.evictionPause)):
		p.record.Terminating, p.record.Returning = p.now, true
	case over && failure.Reason == "" && p.interrupted():
		p.record.Failure = failureRecord{Reason: reasonInterrupted, Message: "the pod was stopped for a shutdown of the machine before it had finished", At: p.now}
	case over:
	case p.wish.misfit.final:
		p.record.Failure = failureRecord{Reason: p.wish.misfit.reason, Message: p.wish.misfit.message, At: p.now}
	case p.eviction != eviction{}:
		p.record.Failure = failureRecord{Reason: reasonEvicted, Message: p.eviction.message, ForMemory: p.eviction.forMemory, At: p.now}
	case pod == nil:
	case p.restart:
		for _, c := range p.observed.Containers {
			p.record = p.record.withRun(c.ID, func(run *runRecord) { run.Superseded = true })
		}
	case pod.Spec.ActiveDeadlineSeconds != nil && !p.queued() && p.reached(p.podStarted.Add(podspec.Seconds(*pod.Spec.ActiveDeadlineSeconds))):
		p.record.Failure = failureRecord{
			Reason: reasonDeadline, Message: fmt.Sprintf("the pod was active for longer than its %d s", *pod.Spec.ActiveDeadlineSeconds), At: p.now,
		}
	}
}

// ending is the stop that all containers get because the pod is over, if it is.
func (p *planner) ending() stopRecord {
	switch {
	case p.terminating():
		return stopRecord{Cause: causeRemoved, Detail: "the pod is being removed", Began: p.record.Terminating}
	case p.record.Failure.Reason != "":
		return stopRecord{Cause: causePodFailed, Detail: p.record.Failure.Message, Began: p.record.Failure.At}
	case p.workDone():
		return stopRecord{Cause: causePodFinished, Detail: "the pod has finished", Began: p.now}
	}
	return stopRecord{}
}

// clearAway frees what a pod that is over no longer needs.
func (p *planner) clearAway() {
	switch failure := p.record.Failure; {
	case p.terminating() && p.unreported():
		// The report mostly takes milliseconds, and all of a pod goes faster in one step.
		if !p.reached(p.lastExit().Add(reportPatience)) {
			p.hasGarbage = false
		} else if p.hasSandboxOrAddress() {
			p.add(step{kind: stepRemoveSandbox})
		}
	case p.terminating():
		p.add(step{kind: stepRemovePod})
		p.hasGarbage = false
	case failure.Reason == reasonEvicted && !failure.Reclaimed:
		p.add(step{kind: stepReclaim})
		p.hasGarbage = false
	case p.hasSandboxOrAddress():
		p.add(step{kind: stepRemoveSandbox})
	}
}

// keepsVolumes holds for a static pod that is to run again, unless its files are what it was evicted for.
func (s situation) keepsVolumes() bool {
	failure := s.record.Failure
	if s.terminating() {
		return s.record.Returning && (failure.Reason != reasonEvicted || failure.ForMemory)
	}
	return failure.ForMemory && !desired.Assigned(s.wish.pod)
}

// reportPatience is how long a stopped pod keeps its address and ports while its exit status has not reached the API server.
const reportPatience = time.Second

// unreported holds while the containers are the only record of exit codes that the API server may still wait for.
func (s situation) unreported() bool {
	if len(s.observed.Containers) == 0 || s.observed.Containers[0].Labels.Pod.Source != desired.SourceAPI {
		return false
	}
	return s.wish.hold != "" || s.wish.remove && s.wish.pod != nil && !desired.Terminal(s.wish.pod.Status.Phase)
}

func (s situation) lastExit() (last time.Time) {
	for _, c := range s.observed.Containers {
		if c.Exit.Time.After(last) {
			last = c.Exit.Time
		}
	}
	return last
}
