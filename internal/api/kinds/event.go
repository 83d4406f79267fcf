package kinds

import (
	"cmp"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

func eventKind() Kind {
	return rules[*v1.Event]{
		// An event is named after its object, whose name may be of any form.
		name:  func(name string, _ bool) []string { return content.IsPathSegmentName(name) },
		check: (*checker).event,
		fields: func(event *v1.Event) fields.Set {
			about := event.InvolvedObject
			return fields.Set{
				"involvedObject.kind": about.Kind, "involvedObject.namespace": about.Namespace, "involvedObject.name": about.Name,
				"involvedObject.uid": string(about.UID), "involvedObject.apiVersion": about.APIVersion,
				"involvedObject.resourceVersion": about.ResourceVersion, "involvedObject.fieldPath": about.FieldPath,
				"reason": event.Reason, "type": event.Type, "reportingComponent": event.ReportingController, "source": eventComponent(event),
			}
		},
		columns: eventColumns(),
	}.complete(Kind{
		Resource: v1.SchemeGroupVersion.WithResource("events"), Name: "Event", ShortNames: []string{"ev"},
		Namespaced: true, CreateOnUpdate: true, UnconditionalUpdate: true,
	}, &v1.Event{}, &v1.EventList{})
}

func (c *checker) event(event *v1.Event) {
	about, at := event.InvolvedObject.Namespace, field.NewPath("involvedObject", "namespace")
	const misplaced = "must be the event's namespace; an event about an object without one belongs in default"
	if event.EventTime.IsZero() {
		apifield.InvalidIf(c, cmp.Or(about, metav1.NamespaceDefault) != event.Namespace, at, about, misplaced)
		return
	}
	// An eventTime marks the newer form of event, which has stricter rules.
	apifield.InvalidIf(c, about == "" && event.Namespace != metav1.NamespaceDefault && event.Namespace != metav1.NamespaceSystem, at, about, misplaced)
	c.Named(field.NewPath("reportingComponent"), event.ReportingController, content.IsLabelKey)
	short := func(name, value string) {
		c.Require(field.NewPath(name), value)
		c.MaxBytes(field.NewPath(name), len(value), 128)
	}
	short("reportingInstance", event.ReportingInstance)
	short("action", event.Action)
	short("reason", event.Reason)
	c.MaxBytes(field.NewPath("message"), len(event.Message), 1024)
}

func eventComponent(event *v1.Event) string {
	return cmp.Or(event.Source.Component, event.ReportingController)
}

func firstSeen(event *v1.Event) time.Time {
	if event.FirstTimestamp.IsZero() {
		return event.EventTime.Time
	}
	return event.FirstTimestamp.Time
}

func eventColumns() []column[*v1.Event] {
	return []column[*v1.Event]{
		timedColumn("Last Seen", "The time since it last happened.", func(event *v1.Event, now time.Time) string {
			switch {
			case event.Series != nil:
				return since(event.Series.LastObservedTime.Time, now)
			case event.LastTimestamp.IsZero():
				return since(firstSeen(event), now)
			}
			return since(event.LastTimestamp.Time, now)
		}),
		textColumn("Type", "Normal or Warning.", func(event *v1.Event) string { return event.Type }),
		textColumn("Reason", "What happened, in a word.", func(event *v1.Event) string { return event.Reason }),
		textColumn("Object", "What it happened to.", func(event *v1.Event) string {
			return strings.TrimSuffix(strings.ToLower(event.InvolvedObject.Kind)+"/"+event.InvolvedObject.Name, "/")
		}),
		textColumn("Subobject", "The part of the object, such as a container.", func(event *v1.Event) string { return event.InvolvedObject.FieldPath }).wide(),
		textColumn("Source", "Who reported it.", func(event *v1.Event) string {
			return strings.TrimSuffix(eventComponent(event)+", "+cmp.Or(event.Source.Host, event.ReportingInstance), ", ")
		}).wide(),
		textColumn("Message", "What happened.", func(event *v1.Event) string { return strings.TrimSpace(event.Message) }),
		timedColumn("First Seen", "The time since it first happened.", func(event *v1.Event, now time.Time) string { return since(firstSeen(event), now) }).wide(),
		countColumn("Count", "How often it happened.", func(event *v1.Event) int32 {
			if event.Series != nil {
				return event.Series.Count
			}
			return cmp.Or(event.Count, 1)
		}).declaredText().wide(),
		nameColumn[*v1.Event]().wide(),
	}
}
