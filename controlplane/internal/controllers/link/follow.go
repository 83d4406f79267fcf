package link

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"berth/internal/backoff"
	"berth/internal/controller/cache"
)

// Follow keeps the state current until ctx ends. It calls filled once every table has been listed.
func (l *Link) Follow(ctx context.Context, log *slog.Logger, filled func()) {
	var running, listing sync.WaitGroup
	defer running.Wait()
	for _, kind := range l.state.Kinds {
		listing.Add(1)
		listed := sync.OnceFunc(listing.Done)
		running.Go(func() {
			defer listed()
			l.follow(ctx, kind, log, listed)
		})
	}
	if listing.Wait(); ctx.Err() == nil {
		filled()
	}
}

func (l *Link) follow(ctx context.Context, kind cache.Kind, log *slog.Logger, listed func()) {
	retry := backoff.Policy{Start: 10 * time.Millisecond, Max: 2 * time.Second}
	for failures := 1; ; failures++ {
		version, err := l.list(ctx, kind)
		if err == nil {
			listed()
		}
		for err == nil {
			began := time.Now()
			if version, err = l.watch(ctx, kind, version); time.Since(began) > time.Second {
				failures = 1
			} else if err == nil {
				err = backoff.Wait(ctx, retry.Start)
			}
		}
		if failures == 10 && ctx.Err() == nil {
			log.Warn("the controllers cannot follow the API, and will keep trying", "resource", kind.Resource().Plural, "error", err)
		}
		if backoff.Wait(ctx, retry.Delay(failures)) != nil {
			return
		}
	}
}

// list asks for no version, so it gets the newest state and the table never goes back.
func (l *Link) list(ctx context.Context, kind cache.Kind) (version string, err error) {
	list, err := l.clients.Stores.List(ctx, kind.Resource().Plural)
	if err != nil {
		return "", err
	}
	var objects []cache.Object
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.DeepCopyObject().(cache.Object))
		return nil
	}); err != nil {
		return "", err
	}
	if version, err = meta.NewAccessor().ResourceVersion(list); err != nil {
		return "", err
	}
	revision, err := strconv.ParseUint(version, 10, 64)
	if err == nil {
		kind.Replace(objects, revision)
	}
	return version, err
}

// watch returns the version to go on from, or an error if it takes a new list.
func (l *Link) watch(ctx context.Context, kind cache.Kind, version string) (string, error) {
	stream, err := l.clients.Stores.Watch(ctx, kind.Resource().Plural, version)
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
		switch version = object.GetResourceVersion(); event.Type {
		case watch.Added, watch.Modified:
			kind.Put(object)
		case watch.Deleted:
			kind.Remove(object)
		}
	}
	return version, ctx.Err()
}
