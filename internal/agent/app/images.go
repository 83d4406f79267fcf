package app

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/distribution/reference"

	"berth/internal/agent/image/grants"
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

func (t imageTracker) listForGrants(ctx context.Context) (images []grants.StoredImage, err error) {
	stored, err := t.ListImages(ctx)
	for _, image := range stored {
		images = append(images, grants.StoredImage{Digest: image.Digest, Names: image.Names})
	}
	return images, err
}

// followImages calls refresh now and after each change, until ctx ends.
func (t imageTracker) followImages(ctx context.Context, refresh func(context.Context) error) {
	retry := backoff.Policy{Start: time.Second, Max: imageRelistInterval}
	failures := 0
	for backoff.Wait(ctx, imageListDelay) == nil {
		wait := imageRelistInterval
		if err := refresh(ctx); err == nil {
			failures = 0
		} else {
			t.log.Debug("cannot follow the images", "error", err)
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

// trackImages keeps the grants, and the Node of a member, in step with the node's images. With neither, it lists nothing.
func (a *agent) trackImages(ctx context.Context, cluster *member) {
	a.runtime.followImages(ctx, func(ctx context.Context) error {
		return errors.Join(a.imageGrants.Sync(ctx), cluster.reportImages(ctx))
	})
}

// importForAll imports an archive, whose images are every pod's even if one has pulled them with its login before.
func (a *agent) importForAll(ctx context.Context, archive io.Reader) ([]string, error) {
	names, err := a.runtime.Import(ctx, archive)
	if err != nil || a.imageGrants.Empty() {
		return names, err
	}
	for _, name := range names {
		named, err := reference.ParseDockerRef(name)
		if err != nil {
			continue
		}
		image, err := a.runtime.Image(ctx, named.String())
		if err == nil {
			err = a.imageGrants.GrantToAll(grants.Image{Digest: image.Digest, Repository: named.Name()})
		}
		if err != nil {
			a.log.Warn("an imported image may still need a login", "image", name, "error", err)
		}
	}
	return names, nil
}

func (a *agent) importArchives(ctx context.Context) {
	imagearchive.Folder{
		Path:      a.ArchiveDir,
		StatePath: importedImagesPath(a.Root),
		Rescan:    a.Resync,
		Log:       a.log,
		Pulled:    a.pulledImages,
		Import:    a.importForAll,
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
