package plan

import (
	"maps"
	"time"

	"berth/internal/api/podspec"
	"berth/status"
)

// Record is what the runtime and the labels cannot hold: the probes' results, and how far hooks and stops have come.
// Without it a stop starts over, with its full grace period.
//
// It is a stored format, in which some states have no other mark than their message. Only the methods in this file
// read a state from a message.
type Record struct {
	// Terminating is when the pod's removal began. A removal is never taken back.
	Terminating time.Time `json:"terminating,omitzero"`
	// Returning marks a removal that only makes way for the same pod to run again.
	Returning bool          `json:"returning,omitempty"`
	Failure   FailureRecord `json:"failure,omitzero"`
	// Runs are by container ID.
	Runs map[string]RunRecord `json:"runs,omitempty"`
}

// Failed reports whether Berth has ended the pod although it is desired.
func (r Record) Failed() bool { return r.Failure.Reason != reasonNone }

// Reclaiming reports whether the pod is evicted, and its containers and files have yet to be removed.
func (r Record) Reclaiming() bool { return r.Failure.Reason == ReasonEvicted && !r.Failure.Reclaimed }

// Ended reports whether the record alone keeps the pod from running.
func (r Record) Ended() bool { return !r.Terminating.IsZero() || r.Failed() }

// Equal reports whether storing one record in place of the other would change nothing.
func (r Record) Equal(other Record) bool {
	return r.Terminating.Equal(other.Terminating) && r.Returning == other.Returning && r.Failure == other.Failure && maps.Equal(r.Runs, other.Runs)
}

// WithRun returns a copy in which change has been applied to one run.
func (r Record) WithRun(id string, change func(*RunRecord)) Record {
	run := r.Runs[id]
	change(&run)
	runs := map[string]RunRecord{}
	maps.Copy(runs, r.Runs)
	runs[id] = run
	r.Runs = runs
	return r
}

// FailureRecord says why Berth ended a pod that is still desired.
type FailureRecord struct {
	// Reason is one of those below, or that of an admission failure.
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	At      time.Time `json:"at"`
	// ForMemory marks an eviction for the node's memory.
	ForMemory bool `json:"forMemory,omitempty"`
	// Reclaimed marks an evicted pod whose containers and files have been removed.
	Reclaimed bool `json:"reclaimed,omitempty"`
}

// The kubelet's reasons for a failed pod.
const (
	reasonNone             = ""
	ReasonEvicted          = status.ReasonEvicted
	ReasonInterrupted      = "Terminated"
	ReasonDeadlineExceeded = "DeadlineExceeded"
)

// RunRecord is about one run of a container.
type RunRecord struct {
	// Superseded marks the runs from before a restart of the pod was asked for.
	Superseded bool         `json:"superseded,omitempty"`
	Health     HealthRecord `json:"health,omitzero"`
	PostStart  HookRecord   `json:"postStart,omitzero"`
	Stop       StopRecord   `json:"stop,omitzero"`
	Resize     ResizeRecord `json:"resize,omitzero"`
}

// ResizeRecord has a run's resources, once they are no longer those on its labels.
type ResizeRecord struct {
	Done bool `json:"done"`
	podspec.Compute
}

// HealthRecord holds the probes' results, so that a restart of the agent changes none.
type HealthRecord struct {
	// Starting is set before the start, so that a container whose record is lost counts as started and is not killed for it.
	Starting bool `json:"starting,omitempty"`
	// Started means that the startup probe has passed.
	Started bool `json:"started,omitempty"`
	Ready   bool `json:"ready,omitempty"`
	// LastError is why the container is not started or not ready.
	LastError string `json:"lastError,omitempty"`
	// Failure is why it must be stopped.
	Failure string `json:"failure,omitempty"`
}

func (h HealthRecord) unhealthy() bool { return h.Failure != "" }

func (h HealthRecord) hasLastError() bool { return h.LastError != "" }

// HookRecord is the progress of a postStart or preStop hook.
type HookRecord struct {
	// Due marks a hook that has yet to finish.
	Due bool `json:"due,omitempty"`
	// ExecID is stored before the command starts, so that a restarted agent finds it and does not run it again.
	ExecID  string `json:"execID,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// HookState is how far a hook has come.
type HookState int

const (
	// HookDone is also the state of a hook that the container does not have.
	HookDone HookState = iota
	// HookDue means that the hook has yet to begin, or to finish.
	HookDue
	// HookFailed is final: a hook is not retried.
	HookFailed
)

// State is how far the hook has come.
func (h HookRecord) State() HookState {
	switch {
	case h.Failure != "":
		return HookFailed
	case h.Due:
		return HookDue
	}
	return HookDone
}

// StopRecord is the progress of a container's stop.
type StopRecord struct {
	Cause StopCause `json:"cause"`
	// Detail explains the cause to a person.
	Detail   string    `json:"detail,omitempty"`
	Began    time.Time `json:"began"`
	Deadline time.Time `json:"deadline"`
	// Drained is when the wait for the pod's Services ends, or has ended. It is zero if there is none.
	Drained   time.Time  `json:"drained,omitzero"`
	PreStop   HookRecord `json:"preStop,omitzero"`
	Signalled time.Time  `json:"signalled,omitzero"`
}

// Begun is false for a container that nothing stops.
func (s StopRecord) Begun() bool { return s.Cause != causeNone }

// StopCause is why a container is stopped.
type StopCause string

// The causes.
const (
	causeNone         StopCause = ""
	CauseRemoved      StopCause = "PodRemoved"
	CauseSandboxLost  StopCause = "SandboxLost"
	CauseVolumeLost   StopCause = "VolumeLost"
	CausePostStart    StopCause = "FailedPostStartHook"
	CauseUnhealthy    StopCause = "Unhealthy"
	CauseRestart      StopCause = "Restart"
	CauseImageChanged StopCause = "ImageChanged"
	CauseResize       StopCause = "Resize"
	CauseDebugEnded   StopCause = "DebugEnded"
	CausePodFailed    StopCause = "PodFailed"
	CausePodFinished  StopCause = "PodFinished"
	CauseShutdown     StopCause = "NodeShutdown"
)

// wholePod reports whether all of the pod's containers stop for this cause.
func (c StopCause) wholePod() bool {
	return c != CausePostStart && c != CauseUnhealthy && c != CauseImageChanged && c != CauseResize && c != CauseDebugEnded
}
