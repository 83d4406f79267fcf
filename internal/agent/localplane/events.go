package localplane

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
)

// maxEvents bounds the memory. The oldest go first.
const maxEvents = 200

// Event is what a controller has said of an object, with its repeats. Events are lost with the agent.
type Event struct {
	About   podspec.Ref `json:"-"`
	UID     types.UID   `json:"-"`
	Warning bool        `json:"warning,omitempty"`
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
	Count   int         `json:"count"`
	Last    time.Time   `json:"last"`
}

type eventLog struct {
	mu     sync.Mutex
	events []Event
}

// record implements manager.Recorder.
func (c *controlPlane) record(about *v1.ObjectReference, eventType, reason, message string) {
	event := Event{
		About:   podspec.Ref{Kind: about.Kind, Namespace: about.Namespace, Name: about.Name},
		UID:     about.UID,
		Warning: eventType == v1.EventTypeWarning,
		Reason:  reason,
		Message: message,
		Last:    time.Now(),
	}
	if repeated := c.events.add(event); !repeated && event.Warning {
		c.Log.Warn(message, "object", event.About.String(), "reason", reason)
	}
	// A claim's pods say why it is not bound.
	if about.Kind == podspec.KindClaim {
		c.outdated.Notify()
	}
}

func (l *eventLog) add(event Event) (repeated bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.events, func(old Event) bool {
		return old.UID == event.UID && old.Reason == event.Reason && old.Message == event.Message
	})
	if i >= 0 {
		event.Count = l.events[i].Count
		l.events = slices.Delete(l.events, i, i+1)
	}
	event.Count++
	l.events = append(slices.Delete(l.events, 0, max(len(l.events)+1-maxEvents, 0)), event)
	return i >= 0
}

// of lists an object's events, the oldest first. A claim that returns has its old UID, so they go by its age too.
func (l *eventLog) of(object cache.Object) []Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.events), func(event Event) bool {
		return event.UID != object.GetUID() || event.Last.Before(object.GetCreationTimestamp().Time)
	})
}

// problemOf says why a claim will not be bound without help, or is "".
func (l *eventLog) problemOf(claim *v1.PersistentVolumeClaim) string {
	events := l.of(claim)
	if len(events) == 0 {
		return ""
	}
	if last := events[len(events)-1]; last.Warning || last.Reason == "FailedBinding" || last.Reason == "ExternalProvisioning" {
		return last.Message
	}
	return ""
}
