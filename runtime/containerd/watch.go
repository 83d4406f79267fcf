package containerd

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/containerd/containerd/api/events"
	coreevents "github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/typeurl/v2"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
)

// Watch implements runtime.Runtime.
func (r *Runtime) Watch(ctx context.Context, changed func(types.UID)) (<-chan error, error) {
	r.watched.Store(true)
	ctx, cancel := context.WithCancel(ctx)
	echoTopic := "/berth/echo/" + rand.Text()
	var filters []string
	for _, topic := range []string{"/tasks/exit", "/tasks/oom", "/containers/create", "/containers/delete", echoTopic} {
		filters = append(filters, fmt.Sprintf("namespace==%s,topic==%q", namespace, topic))
	}
	envelopes, errs := r.client.Subscribe(ctx, filters...)
	err := r.awaitEcho(ctx, echoTopic, envelopes, errs)
	if err == nil {
		_, err = r.allRecords(ctx)
	}
	if err != nil {
		cancel()
		return nil, classify(err)
	}
	if err := r.dropAbandonedLeases(ctx); err != nil {
		r.options.Log.Warn("the layers of an interrupted pull may stay for a day", "error", err)
	}
	if err := r.cgroups.LimitRoot(ctx); err != nil {
		r.options.Log.Warn("no pod starts until this can be done", "error", err)
	}
	ended := make(chan error, 1)
	stopFollowing := r.index.Follow()
	go func() {
		defer cancel()
		for {
			select {
			case envelope := <-envelopes:
				if id := r.subject(envelope); id != "" {
					changed(podOf(id))
				}
			case err := <-errs:
				stopFollowing()
				ended <- fmt.Errorf("%w: the event stream ended: %v", runtime.ErrUnavailable, err)
				return
			}
		}
	}()
	return ended, nil
}

// awaitEcho proves that the subscription is in place, which containerd does not acknowledge.
func (r *Runtime) awaitEcho(ctx context.Context, topic string, envelopes <-chan *coreevents.Envelope, errs <-chan error) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for resend := 2 * time.Millisecond; ; resend *= 2 {
		if err := r.client.EventService().Publish(ctx, topic, &events.NamespaceUpdate{Name: namespace}); err != nil {
			return fmt.Errorf("testing the event stream: %w", err)
		}
		select {
		case <-envelopes:
			return nil
		case err := <-errs:
			return fmt.Errorf("%w: %v", runtime.ErrUnavailable, err)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(resend):
		}
	}
}

// subject returns the container that an event concerns, or "" if it changes nothing that Inspect shows.
func (r *Runtime) subject(envelope *coreevents.Envelope) string {
	event, err := typeurl.UnmarshalAny(envelope.Event)
	if err != nil {
		return ""
	}
	switch event := event.(type) {
	case *events.ContainerCreate:
		r.index.Add(podOf(event.ID), event.ID)
	case *events.TaskExit:
		if event.ID == event.ContainerID {
			return event.ContainerID
		}
	case *events.TaskOOM:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.outOfMemory.Insert(event.ContainerID)
		return event.ContainerID
	case *events.ContainerDelete:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.outOfMemory.Delete(event.ID)
		return event.ID
	}
	return ""
}
