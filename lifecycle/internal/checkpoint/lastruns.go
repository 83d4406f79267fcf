package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/statefile"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// lastRun is a stored format. It stands in for a container that something else removes, as docker container prune does,
// and so keeps work that is to be done once from being done again after a restart of the agent.
type lastRun struct {
	ID        string            `json:"id"`
	Labels    map[string]string `json:"labels"`
	StartedAt time.Time         `json:"startedAt"`
	// Exit is zero for a run whose end nobody has seen.
	Exit runtime.Exit           `json:"exit,omitzero"`
	User *v1.LinuxContainerUser `json:"user,omitempty"`
}

func (s *Store) lastRunsFile() statefile.File[[]lastRun] {
	return statefile.File[[]lastRun]{Path: s.folder.LastRunsPath()}
}

// LoadLastRuns returns the containers as an earlier run of the agent last saw them. It comes after Load.
func (s *Store) LoadLastRuns() (runtime.Pod, error) {
	var pod runtime.Pod
	if s.Record.Ended() {
		return pod, nil
	}
	runs, _, err := s.lastRunsFile().Load()
	if err != nil {
		return pod, fmt.Errorf("reading the last runs: %w", err)
	}
	for _, run := range runs {
		labels, valid := runtime.DecodeContainerLabels(run.Labels)
		if !valid {
			continue
		}
		c := runtime.Container{ID: run.ID, Labels: labels, State: runtime.Exited, StartedAt: run.StartedAt, Exit: run.Exit, User: run.User}
		if run.Exit == (runtime.Exit{}) {
			c.State = runtime.Running
		}
		pod.Containers = append(pod.Containers, c)
	}
	return pod, nil
}

// SaveLastRuns comes before the planned steps begin.
func (s *Store) SaveLastRuns(state *plan.State, planned []plan.Step) error {
	pod := state.Desired.Pod
	if pod == nil || s.Record.Ended() || alwaysRestarts(pod) {
		return nil
	}
	containers := begunRuns(state, planned)
	if slices.EqualFunc(containers, s.savedRuns, func(a, b runtime.Container) bool { return a.ID == b.ID && a.Exit == b.Exit }) {
		return nil
	}
	var runs []lastRun
	for _, c := range containers {
		labels, err := c.Labels.Encode()
		if err != nil {
			return fmt.Errorf("encoding the labels of container %s: %w", c.Labels.Name, err)
		}
		runs = append(runs, lastRun{ID: c.ID, Labels: labels, StartedAt: cmp.Or(c.StartedAt, state.Now), Exit: c.Exit, User: c.User})
	}
	if err := s.lastRunsFile().Save(runs); err != nil {
		return fmt.Errorf("writing the last runs: %w", err)
	}
	s.savedRuns = containers
	return nil
}

// alwaysRestarts holds for a pod whose containers all run again whatever has happened, so that it needs no last runs.
func alwaysRestarts(pod *v1.Pod) bool {
	hasOwnPolicy := func(c v1.Container) bool { return c.RestartPolicy != nil }
	spec := &pod.Spec
	return spec.RestartPolicy == v1.RestartPolicyAlways && len(spec.InitContainers)+len(spec.EphemeralContainers) == 0 && !slices.ContainsFunc(spec.Containers, hasOwnPolicy)
}

// begunRuns lists each container's latest run, unless that has not started and is not about to.
func begunRuns(state *plan.State, planned []plan.Step) []runtime.Container {
	var runs []runtime.Container
	for container := range podspec.AllContainers(&state.Desired.Pod.Spec) {
		latest := state.Observed.Latest(container.Name)
		if latest != nil && latest.Labels.Ephemeral != runtime.EphemeralForSession && (latest.State != runtime.Created || slices.Contains(planned, plan.StepFor(plan.StepStart, latest))) {
			runs = append(runs, *latest)
		}
	}
	return runs
}
