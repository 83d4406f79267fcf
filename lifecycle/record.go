package lifecycle

import (
	"maps"
	"time"
)

// record is what the runtime and the labels cannot hold: how far hooks and stops have come.
// It is a stored format. Without it a stop starts over, with its full grace period.
type record struct {
	// Terminating is when the pod's removal began. A removal is never taken back.
	Terminating time.Time `json:"terminating,omitzero"`
	// Runs are by container ID.
	Runs map[string]runRecord `json:"runs,omitempty"`
}

type runRecord struct {
	PostStart hookRecord `json:"postStart,omitzero"`
	Stop      stopRecord `json:"stop,omitzero"`
}

type hookRecord struct {
	// Due marks a hook that has yet to finish.
	Due bool `json:"due,omitempty"`
	// ExecID is stored before the command starts, so that a restarted agent finds it and does not run it again.
	ExecID  string `json:"execID,omitempty"`
	Failure string `json:"failure,omitempty"`
}

type stopRecord struct {
	Cause stopCause `json:"cause"`
	// Detail explains the cause to a person.
	Detail    string     `json:"detail,omitempty"`
	Began     time.Time  `json:"began"`
	Deadline  time.Time  `json:"deadline"`
	PreStop   hookRecord `json:"preStop,omitzero"`
	Signalled time.Time  `json:"signalled,omitzero"`
}

func (s stopRecord) begun() bool { return s.Cause != "" }

type stopCause string

const (
	causeRemoved     stopCause = "PodRemoved"
	causeSandboxLost stopCause = "SandboxLost"
	causePostStart   stopCause = "FailedPostStartHook"
)

func (r record) equal(other record) bool {
	return r.Terminating.Equal(other.Terminating) && maps.Equal(r.Runs, other.Runs)
}

// withRun returns a copy in which change has been applied to one run.
func (r record) withRun(id string, change func(*runRecord)) record {
	run := r.Runs[id]
	change(&run)
	runs := map[string]runRecord{}
	maps.Copy(runs, r.Runs)
	runs[id] = run
	r.Runs = runs
	return r
}
