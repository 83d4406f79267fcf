package lifecycle

import (
	"log/slog"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/volume"
	"berth/internal/statefile"
	"berth/internal/statefile/statefiletest"
)

func workerWithFolder(f *testing.F) *worker {
	return &worker{folder: volume.Layout{Root: f.TempDir()}.Of("p"), log: slog.New(slog.DiscardHandler)}
}

// Whatever its record says, a pod that is removed must be on its way out.
func FuzzRecord(f *testing.F) {
	w := workerWithFolder(f)
	statefiletest.Fuzz(f, "/var/lib/berth/pods/*/state.json", w.stateFile(), func(t testing.TB) {
		w.stored = record{}
		w.load()
		s := onNode(newPod("p", "a"), runs("a"))
		for id := range w.state.record.Runs {
			s.observed.Containers[0].ID = id
		}
		s.record, s.wish.remove = w.state.record, true
		if p := decide(s); len(p.steps) == 0 && p.wake.IsZero() {
			t.Errorf("the pod would never stop: %+v", p.record)
		}
	})
}

// Whatever the kept spec says, it must not kill a running container without its signal.
func FuzzKeptSpec(f *testing.F) {
	w := workerWithFolder(f)
	statefiletest.Fuzz(f, "/var/lib/berth/pods/*/kept-spec.json", statefile.File[*v1.Pod]{Path: w.folder.KeptSpecPath()}, func(t testing.TB) {
		if pod := w.keepSpec(nil); pod != nil {
			if p := decide(onNode(pod, runs("kept"))); slices.ContainsFunc(p.steps, func(s step) bool { return s.kind == stepKill }) {
				t.Errorf("the plan is %s", summary(p))
			}
		}
	})
}
