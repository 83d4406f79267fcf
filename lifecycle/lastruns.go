package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/statefile"
	"berth/runtime"
)

// lastRun is a stored format. It stands in for a container that something else removes, as docker container prune does,
// and so keeps work that is to be done once from being done again after a restart of the agent.
type lastRun struct {
	ID        string            `json:"id"`
	Labels    map[string]string `json:"labels"`
	StartedAt time.Time         `json:"startedAt"`
	// Exit is zero for a run whose end nobody has seen.
	Exit runtime.Exit `json:"exit,omitzero"`
}

func (w *worker) lastRunsFile() statefile.File[[]lastRun] {
	return statefile.File[[]lastRun]{Path: w.folder.LastRunsPath()}
}

// ended reports whether the record alone keeps the pod from running.
func (r record) ended() bool { return !r.Terminating.IsZero() || r.Failure.Reason != "" }

// loadLastRuns returns the containers as an earlier run of the agent last saw them.
func (w *worker) loadLastRuns() runtime.Pod {
	var pod runtime.Pod
	if w.state.record.ended() {
		return pod
	}
	runs, _, err := w.lastRunsFile().Load()
	if err != nil {
		w.log.Warn("cannot read which containers have run; the runtime's own record stands", "error", err)
	}
	for _, run := range runs {
		labels, valid := runtime.DecodeContainerLabels(run.Labels)
		c := runtime.Container{ID: run.ID, Labels: labels, State: runtime.Exited, StartedAt: run.StartedAt, Exit: run.Exit}
		if run.Exit == (runtime.Exit{}) {
			c.State = runtime.Running
		}
		if valid {
			pod.Containers = append(pod.Containers, c)
		}
	}
	return pod
}

// begunRuns lists each container's latest run, unless that has not started and is not about to.
func (s situation) begunRuns(steps []step) []runtime.Container {
	var runs []runtime.Container
	for container := range podspec.Containers(&s.wish.pod.Spec) {
		latest := s.observed.Latest(container.Name)
		if latest != nil && (latest.State != runtime.Created || slices.Contains(steps, stepFor(stepStart, latest))) {
			runs = append(runs, *latest)
		}
	}
	return runs
}

// saveLastRuns comes before the steps begin. A pod whose containers all restart whatever has happened needs no such record.
func (w *worker) saveLastRuns(steps []step) {
	pod := w.state.wish.pod
	if pod == nil || w.state.record.ended() || pod.Spec.RestartPolicy == v1.RestartPolicyAlways && len(pod.Spec.InitContainers) == 0 {
		return
	}
	runs := w.state.begunRuns(steps)
	if slices.EqualFunc(runs, w.storedRuns, func(a, b runtime.Container) bool { return a.ID == b.ID && a.Exit == b.Exit }) {
		return
	}
	if err := w.writeLastRuns(runs); err != nil {
		w.log.Warn("cannot store which containers have run; one that something else removes could run again", "error", err)
		return
	}
	w.storedRuns = runs
}

func (w *worker) writeLastRuns(containers []runtime.Container) error {
	var runs []lastRun
	for _, c := range containers {
		labels, err := c.Labels.Encode()
		if err != nil {
			return fmt.Errorf("encoding the labels of container %s: %w", c.Labels.Name, err)
		}
		runs = append(runs, lastRun{ID: c.ID, Labels: labels, StartedAt: cmp.Or(c.StartedAt, w.state.now), Exit: c.Exit})
	}
	return w.lastRunsFile().Save(runs)
}
