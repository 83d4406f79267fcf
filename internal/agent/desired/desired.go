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
	SourceAPI  = "api"
)

// SourceAnnotation holds the name of the source that a pod came from.
const SourceAnnotation = "kubernetes.io/config.source"

// SourceOf names the source that a pod came from.
func SourceOf(pod *v1.Pod) string { return pod.Annotations[SourceAnnotation] }

// Assigned reports whether a pod came from the API server. Any other is static.
func Assigned(pod *v1.Pod) bool { return pod != nil && SourceOf(pod) == SourceAPI }

// Terminal reports whether a phase is one that a pod of the API server never leaves.
func Terminal(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// Outranks reports whether a pod of one source may take its name from a pod of another, or of the same.
// An assigned pod takes none: read from the node's cache, it may be the older of the two.
func Outranks(source, other string) bool {
	return source == SourceFile || source == SourceHTTP && (other == SourceHTTP || other == SourceAPI)
}

// State is the merged wish of all sources. Receivers must not change it.
type State struct {
	// Pods are defaulted, valid and unique by UID. The static ones come first, and only an assigned pod can repeat a name.
	// Of an assigned pod's status they hold its readiness gates' conditions, and its phase once that is terminal.
	Pods []*v1.Pod
	// Configs serve the static pods, by source. PodConfigs serve the assigned ones.
	Configs    map[string]*Config
	PodConfigs map[types.UID]*Config
	// Forced are the pods that have lately left the API server without grace.
	Forced sets.Set[types.UID]
	// Doubts has an entry for each source whose silence about a pod proves nothing.
	Doubts map[string]Doubt
}

// ConfigOf returns what a wanted pod may refer to.
func (s State) ConfigOf(pod *v1.Pod) *Config {
	if Assigned(pod) {
		return s.PodConfigs[pod.UID]
	}
	return s.Configs[SourceOf(pod)]
}

// Doubt says why a source's list of pods may be incomplete.
type Doubt struct {
	Reason string
	// Accounted are pods whose absence from Pods is nonetheless the source's real wish.
	Accounted sets.Set[types.UID]
	// Absent marks a directory that has never been seen, which is normal on a node that uses other sources.
	Absent bool
	// Unsynced means that Pods has nothing of the source, not even a last good copy.
	Unsynced bool
}

// Unsynced says why the pods of some source are unknown, or returns "".
func (s State) Unsynced() string {
	for _, name := range sets.List(sets.KeySet(s.Doubts)) {
		if s.Doubts[name].Unsynced {
			return "source " + name + ": " + s.Doubts[name].Reason
		}
	}
	return ""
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
