package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
	"berth/runtime"
	"berth/status"
)

// report is what a worker keeps to describe its pod.
type report struct {
	// pod is the last wanted version, or one made up from labels. It is nil while there is neither.
	pod *v1.Pod
	// unsupported is why that version must not start, and missing what it lacks while it waits for its predecessor.
	unsupported string
	missing     error
	// ignored are its fields that have no effect.
	ignored []string
	queued  bool
	// networkMessage is that of the network's problem when it was last announced.
	networkMessage string
	// messages are the termination messages, by container ID.
	messages map[string]string
	plan     plan
	status   v1.PodStatus
	// timed means that the pod's start needs no measuring: it has been measured, or came before this run of the agent.
	timed bool
}

func (w *worker) publish() {
	if w.report.pod == nil {
		return
	}
	pod := *w.report.pod
	if pod.CreationTimestamp.IsZero() {
		pod.CreationTimestamp = metav1.NewTime(w.state.podStarted)
	}
	if terminating := w.state.record.Terminating; !terminating.IsZero() && pod.DeletionTimestamp == nil {
		grace := cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(0)))
		pod.DeletionGracePeriodSeconds, pod.DeletionTimestamp = grace, new(metav1.NewTime(terminating.Add(podspec.Seconds(*grace))))
	}
	facts := status.Facts{
		Spec: &pod.Spec, Observed: runtime.Pod{Sandbox: w.state.observed.Sandbox},
		HostIP: w.NodeIP(), PodIPs: w.podIPs(), Started: w.state.podStarted, SandboxReady: w.state.sandboxReady(),
		Waiting: w.report.plan.waiting, Unready: w.report.plan.unready, Starting: w.report.plan.starting,
		Initialized: w.report.plan.initialized, Ended: w.report.plan.ended, Failed: w.state.record.Failure.Reason != "",
		Gates: pod.Status.Conditions, Messages: w.report.messages,
	}
	for _, c := range w.state.observed.Containers {
		facts.RuntimeName = w.Runtime.Name()
		facts.Observed.Containers = append(facts.Observed.Containers, w.state.record.explain(c))
	}
	facts.Reason, facts.Message = w.headline()
	pod.Status = status.Derive(facts, w.report.status, time.Now())
	if pod.Status.Phase == v1.PodRunning && !w.report.timed {
		w.report.timed = true
		w.Metrics.PodStart.Observe(time.Since(w.state.podStarted).Seconds())
	}
	w.report.status = pod.Status
	w.Status.SetStory(w.uid, w.story(&pod))
	w.Status.SetPod(&pod, w.stage())
}

// stage keeps from the API server a status that rests on too little, or a terminal phase that the pod would outlive.
func (w *worker) stage() status.Stage {
	s := w.state
	switch {
	case !w.sight.seen, w.report.pod.Spec.RestartPolicy == "":
		return status.Tentative
	case !desired.Assigned(w.report.pod):
	case s.wish.pod == nil, s.terminating() != s.wish.remove:
		return status.Tentative
	case w.gone:
		return status.Removed
	}
	return status.Observed
}

// podIPs keeps a finished pod's last addresses, as the kubelet does.
func (w *worker) podIPs() []string {
	if w.report.pod.Spec.HostNetwork {
		return []string{w.NodeIP()}
	}
	if ips := w.state.sandboxIPs(); len(ips) > 0 || len(w.report.plan.waiting) > 0 {
		return ips
	}
	var newest runtime.Container
	for _, c := range w.state.observed.Containers {
		if c.StartedAt.After(newest.StartedAt) {
			newest = c
		}
	}
	return newest.Labels.PodIPs
}

// explain adds to a container's exit why Berth stopped it.
func (r record) explain(c runtime.Container) runtime.Container {
	if stop := r.Runs[c.ID].Stop; c.State == runtime.Exited && stop.begun() && stop.Cause != causeRemoved && stop.Cause != causePodFinished && c.Exit.Message == "" {
		c.Exit.Message = "stopped, as " + stop.Detail
	}
	return c
}

// headline says what holds the pod as a whole, if anything does.
func (w *worker) headline() (reason, message string) {
	switch s := w.state; {
	case s.wish.outage != "":
		return "RuntimeUnavailable", "waiting for the container runtime: " + s.wish.outage
	case w.sight.err != nil:
		return "RuntimeUnavailable", "cannot inspect the pod: " + w.sight.err.Error()
	case s.terminating():
		return status.ReasonTerminating, s.terminationProgress()
	case s.record.Failure.Reason != "":
		return s.record.Failure.Reason, s.record.Failure.Message
	case s.wish.hold != "":
		return status.ReasonKept, "no source lists this pod, but it is kept because " + s.wish.hold
	case s.unsupported != "":
		return reasonUnsupported, s.unsupported
	case w.report.missing != nil:
		if problem, portHeld := errors.AsType[podnet.Problem](w.report.missing); portHeld {
			return problem.Reason, problem.Message
		}
		return reasonConfigError, w.report.missing.Error()
	case s.setbacks[step{kind: stepVolumes}].err != nil:
		return "VolumeNotUpdated", s.setbacks[step{kind: stepVolumes}].err.Error()
	case s.networkProblem().Reason != "":
		return s.networkProblem().Reason, s.networkProblem().Message
	case w.report.plan.ended:
		// A pod that has finished waits for no room.
		return "", ""
	}
	return w.state.wish.misfit.reason, w.state.wish.misfit.message
}

func (s situation) terminationProgress() string {
	var parts []string
	for _, c := range s.observed.Containers {
		stop := s.record.Runs[c.ID].Stop
		if c.State != runtime.Running {
			continue
		}
		switch kind, until := stop.next(s.now); kind {
		case stepDrain:
			parts = append(parts, fmt.Sprintf("container %s waits for the nodes to stop sending it connections, until %s at most", c.Labels.Name, until.UTC().Format(time.RFC3339)))
		case stepPreStop:
			parts = append(parts, fmt.Sprintf("container %s runs its preStop hook, until %s at most", c.Labels.Name, until.UTC().Format(time.RFC3339)))
		case "":
			parts = append(parts, fmt.Sprintf("container %s has its stop signal, and is killed at %s", c.Labels.Name, until.UTC().Format(time.RFC3339)))
		default:
			what := "is being signalled"
			if kind == stepSignal && s.awaitsTurn(&c, stop) {
				what = "is a sidecar, and waits for the containers after it to stop"
			}
			parts = append(parts, "container "+c.Labels.Name+" "+what)
		}
	}
	slices.Sort(parts)
	if err := s.setbacks[step{kind: stepRemovePod}].err; err != nil {
		return "cannot remove the pod: " + err.Error()
	}
	return cmp.Or(strings.Join(parts, "; "), "removing the pod's containers, network and folder")
}

func (w *worker) describe(pod *v1.Pod) {
	w.report.pod = pod
	w.log = w.Log.With("pod", fullName(pod), "uid", w.uid)
}
