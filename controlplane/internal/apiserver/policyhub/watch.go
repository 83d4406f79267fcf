package policyhub

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"berth/internal/backoff"
)

// resumeAfter keeps a cache that ends every watch at once from costing a core.
const resumeAfter = 10 * time.Millisecond

// change is an object's. The object must not be changed.
type change struct {
	object  metav1.Object
	deleted bool
}

// follow lists a resource, and sends its later changes until ctx ends. It calls failed if it may have missed one.
func follow(ctx context.Context, source Source, resource schema.GroupResource, failed func(error)) (listed []change, version string, later <-chan change, err error) {
	list, err := source.List(ctx, resource)
	if err != nil {
		return nil, "", nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		listed = append(listed, change{object: item.(metav1.Object)})
		return nil
	})
	if err != nil {
		return nil, "", nil, fmt.Errorf("reading the list of %s: %w", resource, err)
	}
	version = list.(metav1.ListInterface).GetResourceVersion()
	changes := make(chan change)
	go func(reached string) {
		var err error
		for err == nil {
			reached, err = watchFrom(ctx, source, resource, reached, changes)
		}
		if ctx.Err() == nil {
			failed(err)
		}
	}(version)
	return listed, version, changes, nil
}

// watchFrom returns the version to go on from.
func watchFrom(ctx context.Context, source Source, resource schema.GroupResource, version string, changes chan<- change) (string, error) {
	stream, err := source.Watch(ctx, resource, version)
	if err != nil {
		return "", err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		if shared, isShared := event.Object.(runtime.CacheableObject); isShared {
			event.Object = shared.GetObject()
		}
		object, isObject := event.Object.(metav1.Object)
		if !isObject {
			return "", fmt.Errorf("watching %s: %w", resource, apierrors.FromObject(event.Object))
		}
		version = object.GetResourceVersion()
		if event.Type == watch.Bookmark {
			continue
		}
		select {
		case changes <- change{object, event.Type == watch.Deleted}:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return version, backoff.Wait(ctx, resumeAfter)
}
