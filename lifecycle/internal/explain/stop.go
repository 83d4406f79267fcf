package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// stopWait is about the container that the others wait for, or else the one with the most time left.
func (in *Input) stopWait() *timeline.Wait {
	var chosen *timeline.Wait
	chosenIsHeld := false
	for i := range in.Observed.Containers {
		c := &in.Observed.Containers[i]
		if !plan.Running(c) || !in.Record.Runs[c.ID].Stop.Begun() {
			continue
		}
		wait, held := in.stopWaitOf(c), in.SidecarWaits(c)
		if chosen == nil || (chosenIsHeld && !held) || (chosenIsHeld == held && longer(wait, chosen)) {
			chosen, chosenIsHeld = wait, held
		}
	}
	return chosen
}

// longer breaks a tie by name, as the order of the containers is the runtime's.
func longer(a, b *timeline.Wait) bool {
	return a.Until.After(b.Until) || (a.Until.Equal(b.Until) && a.What < b.What)
}

func (in *Input) stopWaitOf(c *runtime.Container) *timeline.Wait {
	const graceLeft, killedIn = "%s of grace left", "killed in %s at the latest"
	kill := in.LatestKill(c)
	stop := in.Record.Runs[c.ID].Stop
	name := "container " + c.Labels.Name
	signal := signalName(c)
	var wait *timeline.Wait
	switch phase, _ := in.StopPhase(c); phase {
	case plan.StopDraining:
		wait = until(progressing(name+" waits for the nodes to stop sending it connections", ""), kill, killedIn)
	case plan.StopRunningHook:
		wait = until(progressing("waiting for the preStop hook of "+name, signal+" follows as soon as the hook or the grace period ends"), kill, killedIn)
	case plan.StopAwaitingOthers:
		wait = until(progressing(name+" is a sidecar, and waits for the containers after it to stop", signal+" follows once they have"), kill, killedIn)
	case plan.StopSignalling:
		wait = until(progressing("sending "+signal+" to "+name, ""), kill, graceLeft)
	case plan.StopAwaitingExit:
		help := "a program that handles " + signal + " stops sooner, and any other is killed then"
		wait = until(progressing("waiting for "+name+" to exit after "+signal, help), kill, graceLeft)
	case plan.StopKilling:
		wait = progressing("waiting for "+name+" to exit after SIGKILL", "if that lasts, it is stuck in the kernel, as on a dead disk or network mount")
	}
	if stop.Cause != plan.CauseRemoved {
		wait.What += "; it is being stopped, as " + in.stopCause(c)
	}
	if stop.Cause == plan.CauseUnhealthy || stop.Cause == plan.CausePostStart || stop.Cause == plan.CausePodFailed || stop.Cause == plan.CauseVolumeLost {
		wait.State = timeline.Stuck
	}
	return wait
}

// stopCause adds the probe's output, which the record does not keep.
func (in *Input) stopCause(c *runtime.Container) string {
	stop := in.Record.Runs[c.ID].Stop
	for _, probe := range []plan.StepKind{plan.StepStartup, plan.StepLiveness} {
		if failure, fails := in.ProbeFailures[plan.StepFor(probe, c)]; fails && stop.Cause == plan.CauseUnhealthy {
			return fmt.Sprintf("its %s probe failed: %s", probe, failure.Message)
		}
	}
	return stop.Detail
}

// terminationProgress is the message in the status of a pod that is being removed.
func (in *Input) terminationProgress() string {
	if err := in.Retries[plan.Step{Kind: plan.StepRemovePod}].Err; err != nil {
		return "cannot remove the pod: " + err.Error()
	}
	var parts []string
	for i := range in.Observed.Containers {
		if c := &in.Observed.Containers[i]; plan.Running(c) {
			parts = append(parts, "container "+c.Labels.Name+" "+describeStopPhase(in.StopPhase(c)))
		}
	}
	if len(parts) == 0 {
		return removing
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}

func describeStopPhase(phase plan.StopPhase, end time.Time) string {
	at := end.UTC().Format(time.RFC3339)
	switch phase {
	case plan.StopDraining:
		return "waits for the nodes to stop sending it connections, until " + at + " at most"
	case plan.StopRunningHook:
		return "runs its preStop hook, until " + at + " at most"
	case plan.StopAwaitingOthers:
		return "is a sidecar, and waits for the containers after it to stop"
	case plan.StopAwaitingExit:
		return "has its stop signal, and is killed at " + at
	}
	return "is being signalled"
}

// howItEnded leaves out the termination message, which can be a part of the container's log.
func howItEnded(exit runtime.Exit) string {
	switch exit.Reason {
	case runtime.ReasonOOMKilled:
		return "was killed for lack of memory"
	case runtime.ReasonStartError:
		return "could not be started: " + exit.Message
	case runtime.ReasonCompleted, runtime.ReasonError:
		return fmt.Sprintf("exited with code %d", exit.Code)
	}
	return "ended unseen: " + cmp.Or(exit.Message, "its exit code is lost")
}

func signalName(c *runtime.Container) string {
	return cmp.Or(unix.SignalName(c.Labels.Stop.Signal), fmt.Sprintf("signal %d", c.Labels.Stop.Signal))
}
