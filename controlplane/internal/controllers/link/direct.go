package link

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/record"
)

// Stores are those of the API server in this process, for the calls that come with every pod. Each write takes its object over.
type Stores interface {
	// List returns objects that must not be changed.
	List(ctx context.Context, resource string) (runtime.Object, error)
	Watch(ctx context.Context, resource, version string) (watch.Interface, error)
	Create(ctx context.Context, resource string, object runtime.Object) (runtime.Object, error)
	// Update returns errors.ErrUnsupported for an object that only the API may change.
	Update(ctx context.Context, resource string, object runtime.Object) (runtime.Object, error)
	UpdateStatus(ctx context.Context, resource string, object runtime.Object) (runtime.Object, error)
	Bind(ctx context.Context, to *v1.Binding) error
	DeletePod(ctx context.Context, namespace, name string, options *metav1.DeleteOptions) error
}

// DirectEvents creates Events in the stores until ctx ends, and leaves their repeats to the API.
func DirectEvents(ctx context.Context, stores Stores, api record.EventSink) record.EventSink {
	return directEvents{api, func(event *v1.Event) (runtime.Object, error) { return stores.Create(ctx, "events", event) }}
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
