package manager

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/reconcile"
)

// Recorder takes the Events of one controller. It must not block.
type Recorder func(about *v1.ObjectReference, eventType, reason, message string)

// Record implements reconcile.Env.
func (e env) Record(event reconcile.Event) {
	eventType := v1.EventTypeNormal
	if event.Warning {
		eventType = v1.EventTypeWarning
	}
	resource := e.State.KindOf(event.About).Resource()
	about := &v1.ObjectReference{
		APIVersion:      resource.GroupVersion().String(),
		Kind:            resource.Kind,
		Namespace:       event.About.GetNamespace(),
		Name:            event.About.GetName(),
		UID:             event.About.GetUID(),
		ResourceVersion: event.About.GetResourceVersion(),
	}
	e.recorder(about, eventType, event.Reason, event.Message)
}
