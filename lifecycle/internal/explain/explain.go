// Package explain puts a pod's state into words: what it waits for, the reason in its status, and its timeline.
// Nothing here affects a decision.
package explain

import (
	"cmp"
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/probe"
	"berth/runtime"
	"berth/status"
)

// Input is all that an explanation depends on.
type Input struct {
	plan.State
	Plan plan.Plan
	// Pod has its present status.
	Pod *v1.Pod
	// Created stands in for a creationTimestamp that the pod lacks.
	Created time.Time
	// ProbeFailures has the last result of each probe that fails, with its output.
	ProbeFailures map[plan.Step]probe.Failure
	// Missing is what an edited pod lacks while it waits for its predecessor.
	Missing error
	// RuntimeErr is why the runtime cannot be used, and InspectErr why the pod's last observation failed.
	RuntimeErr, InspectErr error
	// Inspected means that an observation has succeeded, and Removed that nothing of the pod is left on the node.
	Inspected, Removed bool
	Steps              StepCatalogue
}

// runtimeWait quotes only an error that is about this pod.
func (in *Input) runtimeWait() *timeline.Wait {
	switch {
	case in.RuntimeErr != nil, errors.Is(in.InspectErr, runtime.ErrUnavailable):
		return new(status.RuntimeWait())
	case errors.Is(in.InspectErr, context.DeadlineExceeded):
		return stuck("the container runtime does not answer for this pod", askDoctor)
	case in.InspectErr != nil:
		return stuck("the container runtime cannot inspect the pod: "+in.InspectErr.Error(), askDoctor)
	}
	return nil
}

const (
	askDoctor = "berth-agent doctor checks the node"
	nextTry   = "next try in %s"
	removing  = "removing the pod's containers, network and folder"

	raiseMemoryLimit = "raise its resources.limits.memory"
)

func settled(what string) *timeline.Wait { return &timeline.Wait{State: timeline.Settled, What: what} }

func progressing(what, help string) *timeline.Wait {
	return &timeline.Wait{State: timeline.Progressing, What: what, Help: help}
}

func stuck(what, help string) *timeline.Wait {
	return &timeline.Wait{State: timeline.Stuck, What: what, Help: help}
}

func until(wait *timeline.Wait, at time.Time, countdown string) *timeline.Wait {
	wait.Until = at
	wait.Countdown = countdown
	return wait
}

// Wait is pure. It picks the one wait that holds the pod up most: a cause goes before what follows from it.
func (in *Input) Wait() timeline.Wait {
	// Each check returns nil if it finds nothing.
	checks := []func() *timeline.Wait{
		in.nodeWait, in.stopWait, in.endWait, in.shutdownWait, in.admissionWait,
		in.failedStep, in.crashLoop, in.failedProbe, in.repeatedCrashes,
		in.probeWait, in.startWait, in.networkWait, in.readinessWait, in.resizeWait, in.recentCrash,
	}
	for _, check := range checks {
		if wait := check(); wait != nil {
			return *wait
		}
	}
	return *settled("the pod is ready, and waits for nothing")
}

func (in *Input) nodeWait() *timeline.Wait {
	switch {
	case in.Removed && in.Desired.Goal == plan.GoalDelete && desired.Assigned(in.Pod):
		return progressing("the pod has left the node, and waits for the API server to delete it", "if that lasts, look at its finalizers")
	case in.Removed:
		return settled("the pod is gone")
	}
	return in.runtimeWait()
}

// endWait is for a pod in which nothing runs, or will.
func (in *Input) endWait() *timeline.Wait {
	switch failure := in.Record.Failure; {
	case in.Terminating() && in.ExitsUnreported() && !desired.Local(in.Pod):
		return progressing("the containers have stopped, and wait for the API server to take their exit codes", "if that lasts, "+askDoctor)
	case in.Terminating():
		return cmp.Or(in.failedStep(), progressing(removing, ""))
	case failure.Reclaimed && desired.Static(in.Pod):
		evicted := stuck("the pod was evicted: "+failure.Message, "free the resource, or raise the pod's requests or limits")
		return until(evicted, failure.At.Add(in.EvictionPause), nextTry)
	case in.Record.Failed():
		return stuck("the pod has failed: "+failure.Message, in.howToRunAgain())
	case in.Pod.Status.Phase == v1.PodSucceeded:
		return settled("the pod has finished, and waits for nothing")
	case in.Pod.Status.Phase == v1.PodFailed && len(in.Unsupported) == 0:
		return cmp.Or(in.failedContainer(), stuck("the pod has failed", in.howToRunAgain()))
	}
	return nil
}

func (in *Input) failedContainer() *timeline.Wait {
	for container := range podspec.Containers(&in.Pod.Spec) {
		c := in.Observed.Latest(container.Name)
		if c != nil && c.State == runtime.Exited && !in.Succeeded(c) && !podspec.IsSidecar(container) {
			return stuck("the pod has failed, as container "+container.Name+" "+howItEnded(in.Record.ExitOf(c)), in.helpAfterExit(c))
		}
	}
	return nil
}

func (in *Input) howToRunAgain() string {
	switch {
	case desired.Assigned(in.Pod):
		return "it never runs again, so create a new one"
	case desired.Local(in.Pod):
		return "its workload decides whether another follows"
	}
	return "berth-agent restart " + desired.FullName(in.Pod) + " runs it again"
}

// shutdownWait is for a pod that has stopped, or never started, and will come back.
func (in *Input) shutdownWait() *timeline.Wait {
	if in.ShuttingDown {
		return progressing("the pod is stopped, as "+plan.ShutdownDetail, "it starts when the agent is back")
	}
	return nil
}

func (in *Input) admissionWait() *timeline.Wait {
	switch goal := in.Desired.Goal; {
	case goal == plan.GoalRunUntilReplaced:
		return progressing("the pod runs on until its edited version can start", "")
	case goal == plan.GoalHold:
		return stuck("no source lists the pod, but it is kept because "+in.Desired.KeepReason, "fix that source, or run berth-agent reset")
	case len(in.Unsupported) > 0:
		return stuck("the pod cannot run on this node: "+UnsupportedMessage(in.Unsupported), "")
	case goal.NotAdmitted():
		return notAdmitted(in.Desired.Admission)
	case in.Missing != nil:
		if problem, portHeld := errors.AsType[podnet.Problem](in.Missing); portHeld {
			return stuck(problem.Message, problem.Remedy)
		}
		return stuck("waiting for its configuration: "+in.Missing.Error(), "")
	}
	return nil
}

func notAdmitted(failure admission.Failure) *timeline.Wait {
	const waiting = "waiting for capacity, as "
	switch failure.Cause {
	case admission.PortConflict:
		return stuck("waiting for a port: "+failure.Message, "remove that pod, or choose another hostPort")
	case admission.NameConflict:
		return stuck("the pod cannot start, as "+failure.Message, "")
	case admission.NodeMismatch:
		return stuck("the pod cannot start, as "+failure.Message, "remove that field, or set the agent's --node-labels")
	case admission.NodeTooSmall:
		return stuck("the pod can never start here, as "+failure.Message, "lower its requests, which default to its limits")
	case admission.TooManyPods:
		return stuck(waiting+failure.Message, "remove another pod, or raise --max-pods")
	case admission.InsufficientResource:
		return stuck(waiting+failure.Message, "remove another pod, or lower this one's requests")
	case admission.InsufficientExtendedResource:
		help := "describe the device in /etc/cdi, or add the resource to the Node's status.capacity"
		if failure.OthersHold {
			help = "remove another pod, or " + help
		}
		return stuck(waiting+failure.Message, help)
	case admission.DeviceMissing:
		return stuck("waiting for a device, as "+failure.Message, "attach it, or load its driver")
	case admission.MemoryPressure:
		return stuck(waiting+failure.Message, "free some, or give the pod a memory request")
	}
	return stuck(waiting+failure.Message, "")
}

func (in *Input) crashLoop() *timeline.Wait {
	for container := range podspec.Containers(&in.Pod.Spec) {
		c := in.Observed.Latest(container.Name)
		if c == nil || in.Plan.Waiting[container.Name].Reason != plan.ReasonCrashLoop {
			continue
		}
		wait := stuck("container "+container.Name+" "+howItEnded(c.Exit), in.helpAfterExit(c))
		switch stop := in.Record.Runs[c.ID].Stop; {
		case stop.Cause == plan.CauseVolumeLost:
			wait = stuck("container "+container.Name+" was stopped, as "+in.stopCause(c), "put that folder back")
		case stop.Begun():
			wait = stuck("container "+container.Name+" was stopped, as "+in.stopCause(c), "fix that cause, or give the container more time")
		}
		return until(wait, c.Exit.Time.Add(in.RestartDelay(c)), "it restarts in %s")
	}
	return nil
}

func (in *Input) helpAfterExit(c *runtime.Container) string {
	switch reason := in.Record.ExitOf(c).Reason; {
	case reason == runtime.ReasonOOMKilled, reason == runtime.ReasonStartError && in.lacksMemoryToStart(c.Labels.Name):
		return raiseMemoryLimit
	case reason == runtime.ReasonStartError:
		return "check its command against the image"
	}
	return in.logsCommand(c.Labels.Name) + " may say why"
}

// lacksMemoryToStart holds for a limit that Docker refuses, and that runc itself may exceed.
func (in *Input) lacksMemoryToStart(container string) bool {
	const leastToStart = 6 << 20
	spec := podspec.Container(&in.Pod.Spec, container)
	if spec == nil {
		return false
	}
	limit := spec.Resources.Limits.Memory()
	return !limit.IsZero() && limit.CmpInt64(leastToStart) < 0
}

func (in *Input) logsCommand(container string) string {
	return "berth-agent logs " + desired.FullName(in.Pod) + " -c " + container
}

// startWait is for a start that goes as it should.
func (in *Input) startWait() *timeline.Wait {
	for container := range podspec.Containers(&in.Pod.Spec) {
		name := container.Name
		if waiting, waits := in.Plan.Waiting[name]; waits {
			return progressing(describeBlocker(name, waiting.Blocker), "")
		}
		if why, unready := in.Plan.Unready[name]; unready && (in.Plan.Initialized || in.Plan.Starting[name]) {
			return progressing("waiting for container "+name+", as "+why, "")
		}
		if latest := in.Observed.Latest(name); plan.Running(latest) && latest.Labels.Init && !podspec.IsSidecar(container) {
			return progressing("waiting for init container "+name+" to finish", in.logsCommand(name)+" shows how far it is")
		}
	}
	return nil
}

func describeBlocker(container string, blocker plan.Blocker) string {
	switch blocker.Kind {
	case plan.BlockedByOther:
		return "container " + container + " is " + blocker.Message
	case plan.BlockedByStep:
		return "container " + container + " waits while Berth is " + blocker.Message
	}
	return "starting container " + container
}

func (in *Input) networkWait() *timeline.Wait {
	if problem, found := in.NetworkProblem(); found {
		return stuck(problem.Message, problem.Remedy)
	}
	return nil
}

func (in *Input) readinessWait() *timeline.Wait {
	for _, condition := range in.Pod.Status.Conditions {
		if condition.Type == v1.PodReady && condition.Status != v1.ConditionTrue {
			return progressing("the pod is not ready: "+condition.Message, "")
		}
	}
	return nil
}
