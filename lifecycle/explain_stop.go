package lifecycle

import (
	"fmt"
	"time"

	"berth/runtime"
)

// stopWait is about the container that the others wait for, or else the one with the most time left.
func (v view) stopWait() (found verdict) {
	foundIsHeld := true
	for i := range v.observed.Containers {
		c := &v.observed.Containers[i]
		stop := v.record.Runs[c.ID].Stop
		if !running(c) || !stop.begun() {
			continue
		}
		held := stop.Signalled.IsZero() && v.awaitsTurn(c, stop)
		wait := v.stopWaitOf(c, stop)
		// The order of the containers is the runtime's, so a tie goes by name.
		longer := wait.Until.After(found.Until) || wait.Until.Equal(found.Until) && wait.What < found.What
		if found.What == "" || foundIsHeld && !held || foundIsHeld == held && longer {
			found, foundIsHeld = wait, held
		}
	}
	return found
}

func (v view) stopWaitOf(c *runtime.Container, stop stopRecord) (wait verdict) {
	const graceLeft = "%s of grace left"
	name := "container " + c.Labels.Name
	switch kind, _ := stop.next(v.now); kind {
	case stepDrain:
		wait = progress(name+" waits for the nodes to stop sending it connections").until(stop.Deadline, graceLeft)
	case stepPreStop:
		wait = progress("waiting for the preStop hook of "+name).until(stop.Deadline, graceLeft)
		wait.Help = signalName(c) + " follows as soon as the hook ends"
	case stepSignal:
		wait = progress("sending "+signalName(c)+" to "+name).until(stop.Deadline, graceLeft)
	case stepKill:
		wait = progress("waiting for " + name + " to exit after SIGKILL")
		wait.Help = "if that lasts, it is stuck in the kernel, as on a dead disk or network mount"
	default:
		wait = progress(fmt.Sprintf("waiting for %s to exit after %s", name, signalName(c))).until(stop.killTime(), graceLeft)
		wait.Help = "a program that handles " + signalName(c) + " stops sooner, and any other is killed then"
	}
	if stop.Cause != causeRemoved {
		wait.What += "; it is being stopped, as " + v.stopCause(c)
		wait.stuck = stop.Cause == causeUnhealthy || stop.Cause == causePostStart || stop.Cause == causePodFailed
	}
	return wait
}

// haltWait is for a pod that has stopped, or never started, and will come back.
func (v view) haltWait() (wait verdict) {
	if v.wish.halt {
		wait = progress("the pod is stopped, as " + haltDetail)
		wait.Help = "it starts when the agent is back"
	}
	return wait
}

// stopCause adds the probe's output, which the record does not keep.
func (v view) stopCause(c *runtime.Container) string {
	stop := v.record.Runs[c.ID].Stop
	for _, kind := range []stepKind{stepStartup, stepLiveness} {
		if failure := v.probeFailures[stepFor(kind, c)]; failure != "" && stop.Cause == causeUnhealthy {
			return fmt.Sprintf("its %s probe failed: %s", kind, failure)
		}
	}
	return stop.Detail
}

// killAt is when the last of the containers that are stopping will be killed.
func (s situation) killAt() (last time.Time) {
	for _, c := range s.observed.Containers {
		if stop := s.record.Runs[c.ID].Stop; running(&c) && stop.begun() && stop.killTime().After(last) {
			last = stop.killTime()
		}
	}
	return last
}
