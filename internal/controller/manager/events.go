package manager

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"berth/internal/controller/reconcile"
)

func newBroadcaster(ctx context.Context, sink record.EventSink) record.EventBroadcaster {
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: spamKey}))
	events.StartRecordingToSink(sink)
	return events
}

// spamKey gives each reason its own allowance, so that the many steps of one rollout do not hide why the next began.
func spamKey(event *v1.Event) string {
	about := event.InvolvedObject
	return strings.Join([]string{event.Source.Component, about.Kind, about.Namespace, about.Name, string(about.UID), event.Reason}, "/")
}

// newRecorder needs no scheme, as Record hands it finished references.
func newRecorder(events record.EventBroadcaster, controller string) record.EventRecorder {
	return events.NewRecorder(nil, v1.EventSource{Component: controller})
}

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
	e.recorder.Event(about, eventType, event.Reason, event.Message)
}
