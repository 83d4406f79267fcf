package steps

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/events"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// Pod is what steps read of the worker's state.
type Pod struct {
	plan.State
	// Revision is that of Desired.Pod.
	Revision desired.Revision
	// Ended is as in the plan.
	Ended  bool
	Events events.Recorder
	// IgnoredFields are those of the spec that have no effect, or not the one that was meant.
	IgnoredFields []string
	// DebugContainers name the ephemeral containers in Desired.Pod that berth-agent debug has added.
	DebugContainers sets.Set[string]
}

// job is a step that is about to begin. Its action may keep what it takes from here, but must not read the maps of
// the pod's Progress, which the worker goes on changing.
type job struct {
	*Node
	uid    types.UID
	folder volume.Folder
	step   plan.Step
	pod    *Pod
	// progress belongs to the worker's goroutine, and live to all.
	progress *progress
	live     *live
}

// container is the spec of the step's container.
func (j *job) container() *v1.Container {
	return podspec.Container(&j.pod.Desired.Pod.Spec, j.step.Container)
}

// run is the step's container as it was observed. The plan lists such a step only for a run that exists.
func (j *job) run() runtime.Container {
	run, _ := j.pod.RunOf(j.step)
	return run
}

func (j *job) events() events.Recorder { return j.pod.Events.ForContainer(j.step.Container) }

// action is the part of a step that runs beside the worker. It changes none of the worker's state,
// and instead returns a commit that does, or nil. A commit is applied even with an error.
type action func(ctx context.Context) (commit, error)

// commit runs on the worker's goroutine.
type commit func(*completion)

// completion is what a commit may change.
type completion struct {
	// pod is the present state, of which only the record may be replaced.
	pod      *Pod
	progress *progress
	timeline *explain.Timeline
	// reobserve means that the runtime may have changed.
	reobserve bool
}

func (c *completion) updateRun(id string, change func(*plan.RunRecord)) {
	c.pod.Record = c.pod.Record.WithRun(id, change)
}

// call is an action whose effect the next observation shows.
func call(do func(context.Context) error) action { return callThen(do, nil) }

// callThen is an action that commits once its call has succeeded.
func callThen(do func(context.Context) error, then commit) action {
	return func(ctx context.Context) (commit, error) {
		if err := do(ctx); err != nil {
			return nil, err
		}
		return then, nil
	}
}
