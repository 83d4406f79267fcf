package checkpoint

import (
	"encoding/json"
	"testing"
	"time"

	"berth/lifecycle/internal/plan"
)

func TestAJumpOfTheClockAcrossARestartMovesNoDeadline(t *testing.T) {
	saved := time.Unix(1e9, 0)
	before := boot{ID: "one", At: saved.Add(-time.Hour)}
	stopping := plan.Record{Terminating: saved, Runs: map[string]plan.RunRecord{"c": {Stop: plan.StopRecord{Cause: plan.CauseRemoved, Began: saved, Deadline: saved.Add(30 * time.Second)}}}}
	for name, c := range map[string]struct {
		stored     boot
		id         string
		jump, left time.Duration
	}{
		"no jump":                 {before, "one", 0, 20 * time.Second},
		"forward":                 {before, "one", 3 * time.Hour, 20 * time.Second},
		"back":                    {before, "one", -3 * time.Hour, 20 * time.Second},
		"another boot":            {before, "two", 5 * time.Second, 15 * time.Second},
		"a file that has no boot": {boot{}, "one", 0, 20 * time.Second},
	} {
		raw, err := json.Marshal(dated(stopping, saved, c.stored))
		var stored datedRecord
		if err != nil || json.Unmarshal(raw, &stored) != nil {
			t.Fatalf("%s: %v in %s", name, err, raw)
		}
		now := saved.Add(10*time.Second + c.jump)
		read := stored.readAt(now, boot{ID: c.id, At: before.At.Add(c.jump)})
		if stop := read.Runs["c"].Stop; stop.Deadline.Sub(now) != c.left || !stop.Began.Equal(read.Terminating) || !stop.Signalled.IsZero() {
			t.Errorf("%s: %s are left of %+v, want %s", name, stop.Deadline.Sub(now), stop, c.left)
		}
	}
}
