package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/distribution/reference"

	"berth/internal/agent/image/imagearchive"
	"berth/internal/agent/image/pulled"
	"berth/runtime"
)

// CopyingFromDocker is the progress of an image that comes from the machine's Docker.
const CopyingFromDocker = "copying it from Docker"

// copyName is what a copy from Docker is called in the runtime. It replaces no other image, and no registry can answer to it.
// A reference by digest has none, as a copy gets another digest.
func copyName(name reference.Named) (copied reference.Named, valid bool) {
	tagged, hasTag := name.(reference.Tagged)
	if !hasTag {
		return nil, false
	}
	domain := strings.ToLower(strings.ReplaceAll(reference.Domain(name), ":", "_"))
	copied, err := reference.ParseNamed("docker.invalid/" + domain + "/" + reference.Path(name) + ":" + tagged.Tag())
	return copied, err == nil
}

// findCopy asks the runtime only for a copy that is on record.
func (f *Finder) findCopy(ctx context.Context, copied reference.Named) (image runtime.Image, origin pulled.DockerOrigin, found bool) {
	entry, recorded := f.options.Pulled.Get(copied.String())
	if !recorded {
		return image, origin, false
	}
	image, err := f.runtime.Image(ctx, entry.Reference)
	if err != nil || !f.options.Pulled.Touch(entry.Reference, image.ID) {
		return runtime.Image{}, origin, false
	}
	return image, entry.Docker, true
}

// updateOrigin notes on a copy's record what Docker now has under its name, which is zero for nothing.
func (f *Finder) updateOrigin(copied reference.Named, present pulled.DockerOrigin) {
	err := f.options.Pulled.UpdateOrigin(copied.String(), present)
	if err != nil {
		f.log.Warn("cannot record where an image is from", "image", copied.String(), "error", err)
	}
}

// copyAndRecord takes a reference of the form COPY@ID, with the image's ID in Docker.
func (f *Finder) copyAndRecord(ctx context.Context, key pullKey, progress func(runtime.Progress)) (runtime.Image, error) {
	copied, id, _ := strings.Cut(key.reference, "@")
	if err := f.transfer(ctx, id, copied, progress); err != nil {
		return runtime.Image{}, fmt.Errorf("copying the image from Docker: %w", err)
	}
	image, err := f.runtime.Image(ctx, copied)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("finding the image that was copied from Docker: %w", err)
	}
	entry := pulled.Entry{Reference: copied, ID: image.ID, LastUsed: time.Now(), Docker: pulled.DockerOrigin{ID: id}}
	if err := f.options.Pulled.Put(entry); err != nil {
		f.log.Warn("cannot record a copied image, so it may never be collected", "image", copied, "error", err)
	}
	return image, nil
}

// transfer streams the archive, so it takes no space on the way.
func (f *Finder) transfer(ctx context.Context, id, copied string, progress func(runtime.Progress)) error {
	if !f.options.Docker.Running() {
		return errors.New("it has stopped")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	saved, save := io.Pipe()
	renamed, rename := io.Pipe()
	// Closing the readers ends the writers.
	defer func() { _, _ = saved.Close(), renamed.Close() }()
	go func() { save.CloseWithError(f.options.Docker.Save(ctx, id, progressWriter{save, progress})) }()
	go func() { rename.CloseWithError(imagearchive.Rename(rename, saved, copied)) }()
	_, err := f.runtime.Import(ctx, renamed)
	return err
}

// progressWriter keeps a copy that goes on from counting as stalled.
type progressWriter struct {
	*io.PipeWriter
	progress func(runtime.Progress)
}

func (w progressWriter) Write(data []byte) (int, error) {
	w.progress(runtime.Progress{})
	return w.PipeWriter.Write(data) //nolint:wrapcheck // It is the reader's own error.
}
