package leader

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

// reasons is an Event sink that keeps only those.
type reasons chan string

func (r reasons) Create(event *v1.Event) (*v1.Event, error) {
	r <- event.Reason
	return event, nil
}
func (r reasons) Update(event *v1.Event) (*v1.Event, error)          { return r.Create(event) }
func (r reasons) Patch(event *v1.Event, _ []byte) (*v1.Event, error) { return r.Create(event) }

func TestManyEventsOfOneReasonHideNoOther(t *testing.T) {
	const many = 100
	heard := make(reasons, many+1)
	record := recorders(t.Context(), heard)("test")
	about := &v1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "web", UID: "1"}
	for range many {
		record(about, v1.EventTypeNormal, "ScalingReplicaSet", "")
	}
	record(about, v1.EventTypeNormal, "ConfigChanged", "")
	for reason, timeout := "", time.After(time.Minute); reason != "ConfigChanged"; {
		select {
		case reason = <-heard:
		case <-timeout:
			t.Fatal("the Event was dropped")
		}
	}
}
