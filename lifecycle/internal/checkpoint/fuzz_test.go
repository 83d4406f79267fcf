package checkpoint

import (
	"slices"
	"testing"

	"berth/internal/agent/desired"
	"berth/internal/agent/volume"
	"berth/internal/statefile/statefiletest"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
)

func testFolder(f *testing.F) volume.Folder { return volume.Layout{Root: f.TempDir()}.Of("p") }

// Whatever its record says, a pod that is removed must be on its way out.
func FuzzRecord(f *testing.F) {
	folder := testFolder(f)
	statefiletest.Fuzz(f, "/var/lib/berth/pods/*/state.json", recordFile(folder), func(t testing.TB) {
		store := New(folder)
		// As in the worker, a damaged file leaves an empty record.
		_ = store.Load()
		s := plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a"))
		for id := range store.Record.Runs {
			s.Observed.Containers[0].ID = id
		}
		s.Record = store.Record
		s.Desired = plan.Desired{Goal: plan.GoalRemove}
		if p := plan.Decide(s); len(p.Steps) == 0 && p.Wake.IsZero() {
			t.Errorf("the pod would never stop: %+v", p.Record)
		}
	})
}

// Whatever the kept spec says, it must not kill a running container without its signal.
func FuzzKeptSpec(f *testing.F) {
	store := New(testFolder(f))
	statefiletest.Fuzz(f, "/var/lib/berth/pods/*/kept-spec.json", store.keptSpecFile(), func(t testing.TB) {
		pod, err := store.LoadKeptSpec()
		if err != nil || pod == nil {
			return
		}
		if p := plan.Decide(plantest.OnNode(desired.NewPod(pod).Pod, plantest.Runs("kept"))); slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.Kind == plan.StepKill }) {
			t.Errorf("the plan is %s", plantest.Summary(p))
		}
	})
}
