package leader

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"berth/internal/controller/manager"
)

// recorders write the controllers' Events to a sink, until ctx ends.
func recorders(ctx context.Context, sink record.EventSink) func(controller string) manager.Recorder {
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: spamKey}))
	events.StartRecordingToSink(sink)
	return func(controller string) manager.Recorder {
		// It needs no scheme, as it gets finished references.
		recorder := events.NewRecorder(nil, v1.EventSource{Component: controller})
		return func(about *v1.ObjectReference, eventType, reason, message string) {
			recorder.Event(about, eventType, reason, message)
		}
	}
}

// spamKey gives each reason its own allowance, so that the many steps of one rollout do not hide why the next began.
func spamKey(event *v1.Event) string {
	about := event.InvolvedObject
	return strings.Join([]string{event.Source.Component, about.Kind, about.Namespace, about.Name, string(about.UID), event.Reason}, "/")
}
