package manager

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"berth/internal/backoff"
	"berth/internal/controller/cache"
)

// failuresBeforeWarning lets a short outage pass without a line in the log.
const failuresBeforeWarning = 10

// reflector keeps one table current, by list and watch.
type reflector struct {
	client Source
	kind   cache.Kind
	log    *slog.Logger
}

// run calls listed after each list, and returns when ctx ends.
func (r reflector) run(ctx context.Context, listed func()) {
	retry := backoff.Policy{Start: 10 * time.Millisecond, Max: 2 * time.Second}
	for failures := 1; ; failures++ {
		version, err := r.list(ctx)
		if err == nil {
			listed()
		}
		for err == nil {
			began := time.Now()
			version, err = r.watch(ctx, version)
			if time.Since(began) > time.Second {
				failures = 1
			} else if err == nil {
				err = backoff.Wait(ctx, retry.Start)
			}
		}
		if failures == failuresBeforeWarning && ctx.Err() == nil {
			r.log.Warn("the controllers cannot follow the API, and will keep trying", "resource", r.kind.Resource().Plural, "error", err)
		}
		if backoff.Wait(ctx, retry.Delay(failures)) != nil {
			return
		}
	}
}

// list asks for no version, so it gets the newest state and the table never goes back.
func (r reflector) list(ctx context.Context) (version string, err error) {
	list, err := r.client.List(ctx, r.kind.Resource())
	if err != nil {
		return "", err
	}
	var objects []cache.Object
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.DeepCopyObject().(cache.Object))
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("reading a list's items: %w", err)
	}
	version = list.(metav1.ListInterface).GetResourceVersion()
	revision, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return "", fmt.Errorf("reading a list's resource version: %w", err)
	}
	r.kind.Replace(objects, revision)
	return version, nil
}

// watch returns the version to go on from, or an error if it takes a new list.
func (r reflector) watch(ctx context.Context, version string) (string, error) {
	stream, err := r.client.Watch(ctx, r.kind.Resource(), version)
	if err != nil {
		return "", err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		if shared, isShared := event.Object.(runtime.CacheableObject); isShared {
			event.Object = shared.GetObject()
		}
		object, isObject := event.Object.(cache.Object)
		if !isObject {
			return "", apierrors.FromObject(event.Object)
		}
		version = object.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			r.kind.Put(object)
		case watch.Deleted:
			r.kind.Remove(object)
		}
	}
	return version, ctx.Err()
}
