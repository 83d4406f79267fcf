package app

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"berth/internal/agent/image/imagearchive"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/runtime"
)

const (
	// imageListDelay keeps the listing off the start of the pod that caused it, and makes one of many.
	imageListDelay = 500 * time.Millisecond
	// imageRelistInterval finds what others have pulled or removed.
	imageRelistInterval = 10 * time.Minute
	imageCallTimeout    = time.Minute
)

// imageTracker is the runtime, and notices when the agent adds or removes an image through it.
type imageTracker struct {
	runtime.Runtime
	changed mailbox.Signal
	log     *slog.Logger
}

func (t imageTracker) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	image, err := t.Runtime.Pull(ctx, request)
	if err == nil {
		t.changed.Notify()
	}
	return image, err
}

func (t imageTracker) Import(ctx context.Context, archive io.Reader) ([]string, error) {
	defer t.changed.Notify()
	return t.Runtime.Import(ctx, archive)
}

func (t imageTracker) RemoveImage(ctx context.Context, reference, id string) error {
	err := t.Runtime.RemoveImage(ctx, reference, id)
	if err == nil {
		t.changed.Notify()
	}
	return err
}

// followImages reports the node's images now and after each change, until ctx ends.
func (t imageTracker) followImages(ctx context.Context, report func([]runtime.StoredImage)) {
	retry := backoff.Policy{Start: time.Second, Max: imageRelistInterval}
	failures := 0
	for backoff.Wait(ctx, imageListDelay) == nil {
		listing, cancel := context.WithTimeout(ctx, imageCallTimeout)
		images, err := t.ListImages(listing)
		cancel()
		wait := imageRelistInterval
		if err == nil {
			failures = 0
			report(images)
		} else {
			t.log.Debug("cannot list the images", "error", err)
			failures++
			wait = retry.Delay(failures)
		}
		select {
		case <-t.changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (a *agent) importArchives(ctx context.Context) {
	imagearchive.Folder{
		Path:      a.ArchiveDir,
		StatePath: importedImagesPath(a.Root),
		Rescan:    a.Resync,
		Log:       a.log,
		Pulled:    a.pulledImages,
		Import:    a.runtime.Import,
		Imported:  a.manager.Retry,
		Scanned:   sync.OnceFunc(func() { close(a.archivesRead) }),
		Absent: func(ctx context.Context, reference string) bool {
			ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
			defer cancel()
			_, err := a.runtime.Image(ctx, reference)
			return errors.Is(err, runtime.ErrNotFound)
		},
	}.Run(ctx)
}
