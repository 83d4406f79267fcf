// Package events has the API group events.k8s.io, which is another view of the core group's Events.
package events

import (
	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

// Version returns that view.
func Version() catalog.Version {
	version := catalog.DefineVersion(eventsv1.SchemeGroupVersion, &eventsv1.Event{}, &eventsv1.EventList{}, toCore, fromCore)
	version.Validate = validate
	version.Fields = map[string]string{
		"metadata.name": "metadata.name", "metadata.namespace": "metadata.namespace",
		"reason": "reason", "type": "type", "reportingController": "reportingComponent",
	}
	for _, name := range []string{"kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"} {
		version.Fields["regarding."+name] = "involvedObject." + name
	}
	return version
}

func toCore(in *eventsv1.Event, out *v1.Event) {
	*out = v1.Event{
		ObjectMeta:          in.ObjectMeta,
		InvolvedObject:      in.Regarding,
		Related:             in.Related,
		Reason:              in.Reason,
		Message:             in.Note,
		Type:                in.Type,
		Action:              in.Action,
		EventTime:           in.EventTime,
		Series:              (*v1.EventSeries)(in.Series),
		ReportingController: in.ReportingController,
		ReportingInstance:   in.ReportingInstance,
		Source:              in.DeprecatedSource,
		FirstTimestamp:      in.DeprecatedFirstTimestamp,
		LastTimestamp:       in.DeprecatedLastTimestamp,
		Count:               in.DeprecatedCount,
	}
}

func fromCore(in *v1.Event, out *eventsv1.Event) {
	*out = eventsv1.Event{
		ObjectMeta:               in.ObjectMeta,
		Regarding:                in.InvolvedObject,
		Related:                  in.Related,
		Reason:                   in.Reason,
		Note:                     in.Message,
		Type:                     in.Type,
		Action:                   in.Action,
		EventTime:                in.EventTime,
		Series:                   (*eventsv1.EventSeries)(in.Series),
		ReportingController:      in.ReportingController,
		ReportingInstance:        in.ReportingInstance,
		DeprecatedSource:         in.Source,
		DeprecatedFirstTimestamp: in.FirstTimestamp,
		DeprecatedLastTimestamp:  in.LastTimestamp,
		DeprecatedCount:          in.Count,
	}
}

func validate(object, old catalog.Object) field.ErrorList {
	c := &apifield.Checker{}
	event := object.(*v1.Event)
	stored, isUpdate := old.(*v1.Event)
	if isUpdate {
		validateUpdate(c, event, stored)
	} else {
		validateCreate(c, event)
	}
	if series := event.Series; series != nil && (!isUpdate || !apifield.Equal(series, stored.Series)) {
		apifield.InvalidIf(c, series.Count < 2, field.NewPath("series", "count"), series.Count, "must be at least 2")
		c.RequireIf(series.LastObservedTime.IsZero(), field.NewPath("series", "lastObservedTime"), "")
	}
	return c.Errors
}

func validateCreate(c *apifield.Checker, event *v1.Event) {
	const deprecated = "is deprecated; use eventTime, series and reportingController"
	c.Optional(field.NewPath("metadata", "name"), event.Name, validation.IsDNS1123Subdomain)
	c.RequireIf(event.EventTime.IsZero(), field.NewPath("eventTime"), "")
	apifield.OneOf(c, field.NewPath("type"), event.Type, v1.EventTypeNormal, v1.EventTypeWarning)
	c.ForbidIf(!event.FirstTimestamp.IsZero(), field.NewPath("firstTimestamp"), deprecated)
	c.ForbidIf(!event.LastTimestamp.IsZero(), field.NewPath("lastTimestamp"), deprecated)
	c.ForbidIf(event.Count != 0, field.NewPath("count"), deprecated)
	c.ForbidIf(event.Source != v1.EventSource{}, field.NewPath("source"), deprecated)
}

// validateUpdate lets only the series and the metadata change.
func validateUpdate(c *apifield.Checker, event, old *v1.Event) {
	apifield.Immutable(c, field.NewPath("involvedObject"), event.InvolvedObject, old.InvolvedObject)
	apifield.Immutable(c, field.NewPath("related"), event.Related, old.Related)
	apifield.Immutable(c, field.NewPath("reason"), event.Reason, old.Reason)
	apifield.Immutable(c, field.NewPath("message"), event.Message, old.Message)
	apifield.Immutable(c, field.NewPath("type"), event.Type, old.Type)
	apifield.Immutable(c, field.NewPath("action"), event.Action, old.Action)
	// JSON has no finer times than these.
	apifield.Immutable(c, field.NewPath("eventTime"), event.EventTime.UnixMicro(), old.EventTime.UnixMicro())
	apifield.Immutable(c, field.NewPath("reportingController"), event.ReportingController, old.ReportingController)
	apifield.Immutable(c, field.NewPath("reportingInstance"), event.ReportingInstance, old.ReportingInstance)
	apifield.Immutable(c, field.NewPath("source"), event.Source, old.Source)
	apifield.Immutable(c, field.NewPath("firstTimestamp"), event.FirstTimestamp, old.FirstTimestamp)
	apifield.Immutable(c, field.NewPath("lastTimestamp"), event.LastTimestamp, old.LastTimestamp)
	apifield.Immutable(c, field.NewPath("count"), event.Count, old.Count)
}
