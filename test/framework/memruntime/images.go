package memruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/distribution/reference"

	"berth/runtime"
)

// ImageContents is what a Daemon knows of an image.
type ImageContents struct {
	// Digest is as in sha256:….
	Digest               string
	Bytes                int64
	Entrypoint, Cmd, Env []string
	User, StopSignal     string
}

func (i ImageContents) commandFor(spec runtime.ContainerSpec) []string {
	switch {
	case len(spec.Command) > 0:
		return slices.Concat(spec.Command, spec.Args)
	case len(spec.Args) > 0:
		return slices.Concat(i.Entrypoint, spec.Args)
	}
	return slices.Concat(i.Entrypoint, i.Cmd)
}

func (i ImageContents) as(name reference.Named) runtime.Image {
	id := name.Name() + "@" + i.Digest
	return runtime.Image{Handle: id, ID: id, Digest: i.Digest, User: i.User, StopSignal: i.StopSignal}
}

func (c client) Image(ctx context.Context, text string) (image runtime.Image, err error) {
	name, err := reference.ParseDockerRef(text)
	if err != nil {
		return image, fmt.Errorf("parsing the image reference: %w", err)
	}
	err = c.call(ctx, func() error {
		contents, present := c.images[name.String()]
		if !present {
			return fmt.Errorf("image %s: %w", text, runtime.ErrNotFound)
		}
		image = contents.as(name)
		return nil
	})
	return image, err
}

func (c client) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	name, err := reference.ParseDockerRef(request.Reference)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("parsing the image reference: %w", err)
	}
	contents, err := c.world.Fetch(ctx, name.String())
	if err != nil {
		return runtime.Image{}, fmt.Errorf("fetching the image: %w", err)
	}
	image := contents.as(name)
	return image, c.call(ctx, func() error {
		c.images[name.String()], c.images[image.ID] = contents, contents
		return nil
	})
}

func (c client) ListImages(ctx context.Context) (images []runtime.StoredImage, err error) {
	err = c.call(ctx, func() error {
		byDigest := map[string]runtime.StoredImage{}
		for name, contents := range c.images {
			byDigest[contents.Digest] = runtime.StoredImage{Digest: contents.Digest, Names: append(byDigest[contents.Digest].Names, name), Bytes: contents.Bytes}
		}
		images = slices.Collect(maps.Values(byDigest))
		return nil
	})
	return images, err
}

func (c client) RemoveImage(ctx context.Context, text, id string) error {
	name, err := reference.ParseDockerRef(text)
	if err != nil {
		return fmt.Errorf("parsing the image reference: %w", err)
	}
	return c.call(ctx, func() error {
		for _, run := range c.containers {
			if run.Labels.ImageID == id {
				return fmt.Errorf("image %s: %w", text, runtime.ErrInUse)
			}
		}
		if c.images[name.String()].as(name).ID == id {
			delete(c.images, name.String())
		}
		delete(c.images, id)
		return nil
	})
}

// Import fails, as a Daemon cannot hold an archive's files.
func (client) Import(context.Context, io.Reader) ([]string, error) {
	return nil, fmt.Errorf("the in-memory runtime takes no archives: %w", errors.ErrUnsupported)
}

// ImageDir names a folder that exists. The images take no space in it.
func (c client) ImageDir(ctx context.Context) (string, error) {
	return os.TempDir(), c.call(ctx, func() error { return nil })
}
