package core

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
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Events returns the catalogue entry.
func Events() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("events"),
		Kind:                 "Event",
		ShortNames:           []string{"ev"},
		Namespaced:           true,
		CreateOnUpdate:       true,
		UnconditionalUpdate:  true,
		Ephemeral:            true,
	}, &v1.Event{}, &v1.EventList{}, catalog.Rules[*v1.Event]{
		// An event is named after its object, whose name may be of any form.
		ValidateName: func(name string, _ bool) []string { return content.IsPathSegmentName(name) },
		Validate:     validateEvent,
		Fields: func(event *v1.Event) fields.Set {
			about := event.InvolvedObject
			return fields.Set{
				"involvedObject.kind": about.Kind, "involvedObject.namespace": about.Namespace, "involvedObject.name": about.Name,
				"involvedObject.uid": string(about.UID), "involvedObject.apiVersion": about.APIVersion,
				"involvedObject.resourceVersion": about.ResourceVersion, "involvedObject.fieldPath": about.FieldPath,
				"reason": event.Reason, "type": event.Type, "reportingComponent": event.ReportingController, "source": eventComponent(event),
			}
		},
		Columns: eventColumns(),
	})
}

func validateEvent(c *apifield.Checker, event *v1.Event) {
	about := event.InvolvedObject.Namespace
	at := field.NewPath("involvedObject", "namespace")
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

func eventColumns() []columns.Column[*v1.Event] {
	return []columns.Column[*v1.Event]{
		columns.Timed("Last Seen", "The time since it last happened.", func(event *v1.Event, now time.Time) string {
			switch {
			case event.Series != nil:
				return columns.Since(event.Series.LastObservedTime.Time, now)
			case event.LastTimestamp.IsZero():
				return columns.Since(firstSeen(event), now)
			}
			return columns.Since(event.LastTimestamp.Time, now)
		}),
		columns.Text("Type", "Normal or Warning.", func(event *v1.Event) string { return event.Type }),
		columns.Text("Reason", "What happened, in a word.", func(event *v1.Event) string { return event.Reason }),
		columns.Text("Object", "What it happened to.", func(event *v1.Event) string {
			return strings.TrimSuffix(strings.ToLower(event.InvolvedObject.Kind)+"/"+event.InvolvedObject.Name, "/")
		}),
		columns.Text("Subobject", "The part of the object, such as a container.", func(event *v1.Event) string { return event.InvolvedObject.FieldPath }).Wide(),
		columns.Text("Source", "Who reported it.", func(event *v1.Event) string {
			return strings.TrimSuffix(eventComponent(event)+", "+cmp.Or(event.Source.Host, event.ReportingInstance), ", ")
		}).Wide(),
		columns.Text("Message", "What happened.", func(event *v1.Event) string { return strings.TrimSpace(event.Message) }),
		columns.Timed("First Seen", "The time since it first happened.", func(event *v1.Event, now time.Time) string { return columns.Since(firstSeen(event), now) }).Wide(),
		columns.Count("Count", "How often it happened.", func(event *v1.Event) int32 {
			if event.Series != nil {
				return event.Series.Count
			}
			return cmp.Or(event.Count, 1)
		}).DeclaredString().Wide(),
		columns.Name[*v1.Event]().Wide(),
	}
}
