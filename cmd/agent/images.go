package main

import (
	"context"
	"io"
	"time"

	"berth/internal/backoff"
	"berth/runtime"
)

const (
	// imageSettling keeps the listing off the start of the pod that caused it, and makes one of many.
	imageSettling = 500 * time.Millisecond
	// imageRelist finds what others have pulled or removed.
	imageRelist      = 10 * time.Minute
	imageCallTimeout = time.Minute
)

func (a *autoRuntime) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	image, err := a.backend.Pull(ctx, request)
	if err == nil {
		a.imageNews.Notify()
	}
	return image, err
}

func (a *autoRuntime) Import(ctx context.Context, archive io.Reader) ([]string, error) {
	defer a.imageNews.Notify()
	return a.backend.Import(ctx, archive)
}

func (a *autoRuntime) RemoveImage(ctx context.Context, reference, id string) error {
	err := a.backend.RemoveImage(ctx, reference, id)
	if err == nil {
		a.imageNews.Notify()
	}
	return err
}

// followImages reports the node's images once the runtime is connected, and after each change, until ctx ends.
func (a *autoRuntime) followImages(ctx context.Context, connected <-chan struct{}, report func([]runtime.StoredImage)) {
	select {
	case <-connected:
	case <-ctx.Done():
		return
	}
	for failures := 0; backoff.Wait(ctx, imageSettling) == nil; {
		listing, cancel := context.WithTimeout(ctx, imageCallTimeout)
		images, err := a.ListImages(listing)
		cancel()
		wait := imageRelist
		if failures++; err == nil {
			failures = 0
			report(images)
		} else {
			a.log.Debug("cannot list the images", "error", err)
			wait = backoff.Policy{Start: time.Second, Max: imageRelist}.Delay(failures)
		}
		select {
		case <-a.imageNews:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
