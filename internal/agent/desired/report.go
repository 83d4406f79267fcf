package desired

import "time"

// Health is the state of a source or of one of its files.
type Health string

// The states that /sources reports.
const (
	Unread  Health = "unread"
	Absent  Health = "absent"
	OK      Health = "ok"
	Failing Health = "error"
	Ignored Health = "ignored"
)

// SourceReport describes one source on the status endpoint.
type SourceReport struct {
	Name     string       `json:"name"`
	Location string       `json:"location"`
	State    Health       `json:"state"`
	LastGood time.Time    `json:"lastGood,omitzero"`
	Error    string       `json:"error,omitempty"`
	Files    []FileReport `json:"files"`
}

// FileReport describes one file of a directory, or the body of a URL.
type FileReport struct {
	Name     string    `json:"name"`
	State    Health    `json:"state"`
	LastGood time.Time `json:"lastGood,omitzero"`
	Error    string    `json:"error,omitempty"`
	// Mistake is the error of the file itself, and "" if only its source cannot be read or it is being written.
	Mistake string `json:"-"`
	// Conflicts has the warning for each duplicate that differs from an earlier definition in the same source, by the name in Pods or Objects.
	Conflicts map[string]string `json:"-"`
	// Reason says why the file is ignored.
	Reason string `json:"reason,omitempty"`
	// Pods are NAMESPACE/NAME of the pods that this file contributes.
	Pods []string `json:"pods,omitempty"`
	// Objects are all others that are in force, and Ignored those that have no effect here, each with the reason.
	Objects  []string `json:"objects,omitempty"`
	Ignored  []string `json:"ignored,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}
