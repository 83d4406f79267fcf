package lifecycle

import (
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/images"
	"berth/runtime"
)

// view is all that a pod's story depends on.
type view struct {
	situation
	plan plan
	// pod has its present status.
	pod *v1.Pod
	// probeFailures are the last results of the probes that fail, with their output.
	probeFailures map[step]string
	// missing is as in report, and blind is why the last observation failed.
	missing, blind error
	seen, gone     bool
}

func (v view) outage() string {
	if v.wish.outage == "" && v.blind != nil {
		return v.blind.Error()
	}
	return v.wish.outage
}

// verdict is a wait. Its zero value is none.
type verdict struct {
	timeline.Wait
	settled, stuck bool
}

func settled(what string) verdict { return verdict{Wait: timeline.Wait{What: what}, settled: true} }

func progress(what string) verdict { return verdict{Wait: timeline.Wait{What: what}} }

func trouble(what, help string) verdict {
	return verdict{Wait: timeline.Wait{What: what, Help: help}, stuck: true}
}

func (v verdict) until(at time.Time, countdown string) verdict {
	v.Until, v.Countdown = at, countdown
	return v
}

const (
	askDoctor = "berth-agent doctor checks the node"
	nextTry   = "next try in %s"
)

// explain is pure. It picks the one wait that holds the pod up most: a cause goes before what follows from it.
func (v view) explain() verdict {
	for _, check := range []func() verdict{v.nodeWait, v.stopWait, v.endWait, v.haltWait, v.admissionWait, v.failedStep, v.crashLoop, v.probeWait, v.startWait, v.networkWait} {
		if found := check(); found.What != "" {
			return found
		}
	}
	for _, condition := range v.pod.Status.Conditions {
		if condition.Type == v1.PodReady && condition.Status != v1.ConditionTrue {
			return progress("the pod is not ready: " + condition.Message)
		}
	}
	return settled("the pod is ready, and waits for nothing")
}

func (v view) nodeWait() verdict {
	switch {
	case v.gone && v.wish.remove && v.wish.pod != nil:
		return verdict{Wait: timeline.Wait{What: "the pod has left the node, and waits for the API server to delete it", Help: "if that lasts, look at its finalizers"}}
	case v.gone:
		return settled("the pod is gone")
	case v.outage() != "":
		return trouble("waiting for the container runtime: "+v.outage(), askDoctor)
	}
	return verdict{}
}

// endWait is for a pod in which nothing runs, or will.
func (v view) endWait() verdict {
	switch failure := v.record.Failure; {
	case v.terminating() && v.unreported():
		return verdict{Wait: timeline.Wait{What: "the containers have stopped, and wait for the API server to take their exit codes", Help: "if that lasts, " + askDoctor}}
	case v.terminating():
		if failed := v.failedStep(); failed.What != "" {
			return failed
		}
		return progress("removing the pod's containers, network and folder")
	case failure.Reclaimed && !desired.Assigned(v.pod):
		return trouble("the pod was evicted: "+failure.Message, "free the resource, or raise the pod's requests or limits").until(failure.At.Add(v.evictionPause), nextTry)
	case failure.Reason != "":
		return trouble("the pod has failed: "+failure.Message, v.howToRunAgain())
	case v.pod.Status.Phase == v1.PodSucceeded:
		return settled("the pod has finished, and waits for nothing")
	case v.pod.Status.Phase == v1.PodFailed && v.unsupported == "":
		for container := range podspec.Containers(&v.pod.Spec) {
			if c := v.observed.Latest(container.Name); c != nil && c.State == runtime.Exited && !v.succeeded(c) && !podspec.IsSidecar(container) {
				return trouble("the pod has failed, as container "+container.Name+" "+howItEnded(c.Exit), v.helpAfterExit(c))
			}
		}
		return trouble("the pod has failed", v.howToRunAgain())
	}
	return verdict{}
}

func (v view) howToRunAgain() string {
	if desired.Assigned(v.pod) {
		return "it never runs again, so create a new one"
	}
	return "berth-agent restart " + fullName(v.pod) + " runs it again"
}

func (v view) admissionWait() verdict {
	switch misfit := v.wish.misfit; {
	case v.wish.superseded:
		return progress("the pod runs on until its edited version can start")
	case v.wish.hold != "":
		return trouble("no source lists the pod, but it is kept because "+v.wish.hold, "mend that source, or run berth-agent reset")
	case v.unsupported != "":
		return trouble("the pod cannot run on this node: "+v.unsupported, "")
	case misfit.reason == "NodePorts":
		return trouble("waiting for a port: "+misfit.message, "remove that pod, or choose another hostPort")
	case strings.HasPrefix(misfit.reason, "OutOf"):
		return trouble("waiting for room, as "+misfit.message, "remove another pod, or lower this one's requests")
	case misfit.reason == string(v1.NodeMemoryPressure):
		return trouble("waiting for room, as "+misfit.message, "free some, or give the pod a memory request")
	case misfit.message != "":
		return trouble("waiting for room, as "+misfit.message, "")
	case v.missing != nil:
		if problem, portHeld := errors.AsType[podnet.Problem](v.missing); portHeld {
			return trouble(problem.Message, problem.Remedy)
		}
		return trouble("waiting for its configuration: "+v.missing.Error(), "")
	}
	return verdict{}
}

func (v view) failedStep() verdict {
	for _, s := range v.plan.steps {
		failed := v.setbacks[s]
		if failed.err == nil {
			continue
		}
		_, misconfigured := errors.AsType[configError](failed.err)
		switch cause := failed.err.Error(); {
		case errors.Is(failed.err, images.ErrNeverPull):
			return trouble("waiting for image "+imageOf(v.pod, s.container)+": "+cause, "")
		case s.kind == stepImage:
			return pullTrouble(imageOf(v.pod, s.container), cause).until(failed.retryAt, nextTry)
		case misconfigured:
			return trouble("container "+s.container+" waits for its configuration: "+cause, "")
		case s.kind == stepNetwork && v.networkProblem().Reason != "":
			return v.networkWait().until(failed.retryAt, nextTry)
		case s.kind == stepVolumes:
			return trouble("the pod's volumes keep their old files: "+cause, "")
		case s.container == "":
			return trouble(fmt.Sprintf("waiting for the pod's %s step, which failed: %s", s.span().Step, cause), askDoctor).until(failed.retryAt, nextTry)
		default:
			return trouble(fmt.Sprintf("waiting for the %s step of container %s, which failed: %s", s.kind, s.container, cause), askDoctor).until(failed.retryAt, nextTry)
		}
	}
	return verdict{}
}

func (v view) crashLoop() verdict {
	for container := range podspec.Containers(&v.pod.Spec) {
		if c := v.observed.Latest(container.Name); c != nil && v.plan.waiting[container.Name].Reason == reasonCrashLoop {
			what, help := "container "+container.Name+" "+howItEnded(c.Exit), v.helpAfterExit(c)
			if v.record.Runs[c.ID].Stop.begun() {
				what, help = "container "+container.Name+" was stopped, as "+v.stopCause(c), "mend that cause, or give the container more time"
			}
			return trouble(what, help).until(c.Exit.Time.Add(v.backOff.Delay(v.backOffStep(c))), "it restarts in %s")
		}
	}
	return verdict{}
}

func (v view) helpAfterExit(c *runtime.Container) string {
	switch c.Exit.Reason {
	case runtime.ReasonOOMKilled:
		return "raise its resources.limits.memory"
	case runtime.ReasonStartError:
		return "check its command against the image"
	}
	return v.logsCommand(c.Labels.Name) + " may say why"
}

func (v view) logsCommand(container string) string {
	return "berth-agent logs " + fullName(v.pod) + " -c " + container
}

func (v view) probeWait() verdict {
	for _, s := range v.plan.steps {
		if failure := v.probeFailures[s]; failure != "" {
			return trouble(fmt.Sprintf("the %s probe of container %s fails: %s", s.kind, s.container, failure), "check the probe, or see "+v.logsCommand(s.container))
		}
	}
	return verdict{}
}

// startWait is for a start that goes as it should.
func (v view) startWait() verdict {
	for container := range podspec.Containers(&v.pod.Spec) {
		name, latest := container.Name, v.observed.Latest(container.Name)
		switch waiting, waits := v.plan.waiting[name]; {
		case waits && waiting.Message == "":
			return progress("starting container " + name)
		case strings.HasPrefix(waiting.Message, "waiting"):
			return progress("container " + name + " is " + waiting.Message)
		case waits:
			return progress("container " + name + " waits while Berth is " + waiting.Message)
		case v.plan.unready[name] != "" && (v.plan.initialized || v.plan.starting[name]):
			return progress("waiting for container " + name + ", as " + v.plan.unready[name])
		case running(latest) && latest.Labels.Init && !podspec.IsSidecar(container):
			return verdict{Wait: timeline.Wait{What: "waiting for init container " + name + " to finish", Help: v.logsCommand(name) + " shows how far it is"}}
		}
	}
	return verdict{}
}
