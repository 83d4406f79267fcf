package loopback

import (
	"context"

	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"berth/internal/api/stall"
)

// Events returns a sink that creates Events in the stores until ctx ends, and patches their repeats over HTTP.
func (c *Client) Events(ctx context.Context) record.EventSink {
	return eventSink{EventSink: &corev1.EventSinkImpl{Interface: c.events}, ctx: ctx, client: c}
}

type eventSink struct {
	record.EventSink
	ctx    context.Context
	client *Client
}

func (s eventSink) Create(event *v1.Event) (*v1.Event, error) {
	return s.write(event, func(ctx context.Context, event *v1.Event) (*v1.Event, error) {
		stored, err := s.client.direct.Create(ctx, v1.Resource("events"), event)
		if err != nil {
			return nil, err
		}
		return stored.(*v1.Event), nil
	})
}

func (s eventSink) Patch(event *v1.Event, patch []byte) (*v1.Event, error) {
	return s.write(event, func(ctx context.Context, event *v1.Event) (*v1.Event, error) {
		defer stall.ReportUnlessDone(ctx)()
		return s.EventSink.Patch(event, patch)
	})
}

// write does not wait for one that has stalled, as the recorder sends the Events of all namespaces one after the other.
func (s eventSink) write(event *v1.Event, send func(context.Context, *v1.Event) (*v1.Event, error)) (*v1.Event, error) {
	stalled, done := make(chan struct{}), make(chan struct{})
	ctx, _ := stall.Notify(s.ctx, func() { close(stalled) })
	own := event.DeepCopy()
	var err error
	go func() {
		defer close(done)
		own, err = send(ctx, own)
	}()
	select {
	case <-done:
		return own, err
	case <-stalled:
		return event, nil
	}
}
