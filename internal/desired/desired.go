// Package desired is what the pod sources tell the rest of the agent.
package desired

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Source names, as the kubelet spells them. They are stored in container labels.
const (
	SourceFile = "file"
	SourceHTTP = "http"
)

// SourceAnnotation holds the name of the source that a pod came from.
const SourceAnnotation = "kubernetes.io/config.source"

// Outranks reports whether a pod of one source may take its name from a pod of another, or of the same.
func Outranks(source, other string) bool {
	return source == other || source == SourceFile
}

// State is the merged wish of all sources. Receivers must not change it.
type State struct {
	// Pods are defaulted, valid, and unique by UID and by namespace and name.
	Pods []*v1.Pod
	// Configs are by source.
	Configs map[string]*Config
	// Doubts has an entry for each source whose silence about a pod proves nothing.
	Doubts map[string]Doubt
}

// Doubt says why a source's list of pods may be incomplete.
type Doubt struct {
	Reason string
	// Accounted are pods whose absence from Pods is nonetheless the source's real wish.
	Accounted sets.Set[types.UID]
	// Absent marks a directory that has never been seen, which is normal on a node that uses other sources.
	Absent bool
}

// Hold returns the reason to keep a pod that is not in Pods, or "" when it may be removed.
// A pod whose source is unknown ("") is held by the doubt of any source that exists.
func (s State) Hold(source string, uid types.UID) string {
	reason := ""
	for _, name := range sets.List(sets.KeySet(s.Doubts)) {
		doubt := s.Doubts[name]
		if doubt.Accounted.Has(uid) {
			return ""
		}
		if reason == "" && (source == name || source == "" && !doubt.Absent) {
			reason = doubt.Reason
		}
	}
	return reason
}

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
	// Reason says why the file is ignored.
	Reason string `json:"reason,omitempty"`
	// Pods are NAMESPACE/NAME of the pods in force from this file.
	Pods []string `json:"pods,omitempty"`
	// Objects are its ConfigMaps and Secrets.
	Objects  []string `json:"objects,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}
