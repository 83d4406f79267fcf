package apiclient

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"berth/internal/backoff"
	"berth/internal/trust"
)

// Observer hears of objects from one goroutine. It must not block or change them.
type Observer[T Object] interface {
	// Listed replaces all that was heard before, even if that was newer: the store may have been restored.
	Listed(objects []T)
	Changed(object T)
	Deleted(last T)
}

// Retry is the delay after failures in a row. It is spread, so that nodes do not return to a control plane in step.
func Retry(failures int) time.Duration {
	return wait.Jitter(backoff.Policy{Start: 50 * time.Millisecond, Max: 2 * time.Second}.Delay(failures), 0.5)
}

// Follow reports the objects whose field has the value, until ctx ends.
//
// It never resumes a watch. The last resource version may have been compacted away, or may lie in the future
// of a restored store, where a watch would wait in idleTimeout. A consistent list of one node's objects is cheap.
func (r Resource[T]) Follow(ctx context.Context, field, value string, observer Observer[T], failed func(error)) {
	r.follow(ctx, selector{"fieldSelector", fields.OneTermEqualSelector(field, value).String()}, observer, failed)
}

// FollowLabel is Follow for the objects that have a label.
func (r Resource[T]) FollowLabel(ctx context.Context, label, value string, observer Observer[T], failed func(error)) {
	r.follow(ctx, byLabel(label, value), observer, failed)
}

// WithLabel lists the newest objects that have a label.
func (r Resource[T]) WithLabel(ctx context.Context, label, value string) ([]T, error) {
	objects, _, err := r.list(ctx, byLabel(label, value))
	return objects, err
}

// selector is a parameter of a list or a watch.
type selector struct{ name, value string }

// apply also keeps a cluster that encrypts from hiding the other Nodes.
func (s selector) apply(request *rest.Request) *rest.Request {
	return request.Param(s.name, s.value).SetHeader(trust.WireGuardHeader, "true")
}

func byLabel(label, value string) selector { return selector{"labelSelector", label + "=" + value} }

// FollowAll is Follow for every object of the kind.
func (r Resource[T]) FollowAll(ctx context.Context, observer Observer[T], failed func(error)) {
	r.follow(ctx, selector{name: "fieldSelector"}, observer, failed)
}

func (r Resource[T]) follow(ctx context.Context, selector selector, observer Observer[T], failed func(error)) {
	for failures := 0; ; failures++ {
		objects, version, err := r.list(ctx, selector)
		if err == nil {
			observer.Listed(objects)
			began := time.Now()
			err = r.watch(ctx, selector, version, observer)
			if time.Since(began) > time.Second {
				failures = 0
			}
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
		}
		if ctx.Err() != nil || backoff.Wait(ctx, Retry(failures)) != nil {
			return
		}
	}
}

func (r Resource[T]) list(ctx context.Context, selector selector) (objects []T, version string, err error) {
	list, err := r.send(ctx, http.MethodGet, func(request *rest.Request) { selector.apply(request) })
	if err != nil {
		return nil, "", err
	}
	if err := meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		object, err := r.typed(item)
		objects = append(objects, object)
		return err
	}); err != nil {
		return nil, "", fmt.Errorf("walking the list: %w", err)
	}
	listed, err := meta.NewAccessor().ResourceVersion(list)
	if err != nil {
		return nil, "", fmt.Errorf("reading the list's resource version: %w", err)
	}
	return objects, listed, nil
}

// watch returns an error only if it could not begin. Why it ended does not matter, as the next list tells how things stand.
func (r Resource[T]) watch(ctx context.Context, selector selector, version string, observer Observer[T]) error {
	request, err := r.request(http.MethodGet)
	if err != nil {
		return err
	}
	stream, err := selector.apply(request).Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
	if err != nil {
		return r.client.checked(err)
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, err := r.typed(event.Object)
		switch {
		case event.Type == watch.Error:
			return nil
		case err != nil:
			return err
		case event.Type == watch.Deleted:
			observer.Deleted(object)
		case event.Type != watch.Bookmark:
			observer.Changed(object)
		}
	}
	return nil
}
