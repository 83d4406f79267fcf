// Package events records the Events and log lines of one pod.
package events

import (
	"log/slog"

	v1 "k8s.io/api/core/v1"

	"berth/status"
)

// Recorder is a value that any goroutine may use.
type Recorder struct {
	// Log names the pod.
	Log   *slog.Logger
	Store *status.Store
	// Pod is nil while nothing but its UID is known. No Event is recorded then.
	Pod       *v1.Pod
	container string
}

// ForContainer returns a Recorder whose Events are about one of the pod's containers.
func (r Recorder) ForContainer(name string) Recorder {
	r.container = name
	return r
}

// Normal records an Event of that type.
func (r Recorder) Normal(reason, message string) { r.record(v1.EventTypeNormal, reason, message) }

// Warning records an Event of that type.
func (r Recorder) Warning(reason, message string) { r.record(v1.EventTypeWarning, reason, message) }

func (r Recorder) record(eventType, reason, message string) {
	if r.Pod != nil {
		r.Store.Record(status.Event{Pod: r.Pod, Container: r.container, Type: eventType, Reason: reason, Message: message})
	}
}
