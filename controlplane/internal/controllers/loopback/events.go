package loopback

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// Events returns a sink that creates Events in the stores until ctx ends, and patches their repeats over HTTP.
func (c *Client) Events(ctx context.Context) record.EventSink {
	return directEvents{
		EventSink: &corev1.EventSinkImpl{Interface: c.events},
		create: func(event *v1.Event) (runtime.Object, error) {
			return c.direct.Create(ctx, v1.Resource("events"), event)
		},
	}
}

type directEvents struct {
	record.EventSink
	create func(*v1.Event) (runtime.Object, error)
}

func (d directEvents) Create(event *v1.Event) (*v1.Event, error) {
	stored, err := d.create(event.DeepCopy())
	if err != nil {
		return nil, err
	}
	return stored.(*v1.Event), nil
}
