package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"berth/runtime"
)

// maxCachedImages bounds the cache on a node that sees many images over time.
const maxCachedImages = 128

type imageDetails struct {
	digest string
	config ocispec.ImageConfig
	// layers names the snapshot that holds the unpacked image.
	layers string

	mu       sync.Mutex
	accounts *accounts
}

// Image implements runtime.Runtime.
func (r *Runtime) Image(ctx context.Context, ref string) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("parsing the image's name: %w", err)
	}
	details, err := r.imageDetails(ctx, named.String())
	if err == nil {
		err = r.ensureUnpacked(ctx, named.String(), details)
	}
	if err != nil {
		return runtime.Image{}, classify(err)
	}
	return runtime.Image{
		Handle:     named.String(),
		ID:         named.Name() + "@" + details.digest,
		Digest:     details.digest,
		User:       details.config.User,
		StopSignal: details.config.StopSignal,
		Volumes:    runtime.VolumePaths(details.config.Volumes),
	}, nil
}

func (r *Runtime) imageDetails(ctx context.Context, name string) (*imageDetails, error) {
	image, err := r.client.GetImage(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("looking up the image: %w", err)
	}
	digest := image.Target().Digest.String()
	r.mu.Lock()
	details := r.images[digest]
	r.mu.Unlock()
	if details != nil {
		return details, nil
	}
	spec, err := image.Spec(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the image's configuration: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.images) >= maxCachedImages {
		clear(r.images)
	}
	if r.images[digest] == nil {
		r.images[digest] = &imageDetails{digest: digest, config: spec.Config, layers: identity.ChainID(spec.RootFS.DiffIDs).String()}
	}
	return r.images[digest], nil
}

// detailsOf returns runtime.ErrNotFound if the name has moved on since the image was found, as the pod may have no access to the new one.
func (r *Runtime) detailsOf(ctx context.Context, image runtime.Image) (*imageDetails, error) {
	details, err := r.imageDetails(ctx, image.Handle)
	if err != nil {
		return nil, classify(err)
	}
	if details.digest != image.Digest {
		return nil, fmt.Errorf("%s has become another image since it was looked up: %w", image.Handle, runtime.ErrNotFound)
	}
	return details, nil
}

// ensureUnpacked serves images that were imported without unpacking.
func (r *Runtime) ensureUnpacked(ctx context.Context, name string, details *imageDetails) error {
	_, err := r.client.SnapshotService(snapshotter).Stat(ctx, details.layers)
	if err == nil {
		return nil
	}
	if !errdefs.IsNotFound(err) {
		return fmt.Errorf("looking for the image's layers: %w", err)
	}
	image, err := r.client.GetImage(ctx, name)
	if err != nil {
		return fmt.Errorf("looking up the image: %w", err)
	}
	return r.leased(ctx, func(ctx context.Context) error { return image.Unpack(ctx, snapshotter) })
}

// ListImages implements runtime.Runtime.
func (r *Runtime) ListImages(ctx context.Context) (stored []runtime.StoredImage, err error) {
	records, err := r.client.ListImages(ctx)
	if err != nil {
		return nil, classify(err)
	}
	// containerd has a record for each name.
	places := map[string]int{}
	for _, record := range records {
		named, err := reference.ParseNamed(record.Name())
		if err != nil {
			continue
		}
		digest := record.Target().Digest.String()
		if _, listed := places[digest]; !listed {
			size, err := record.Size(ctx)
			if err != nil && errors.Is(classify(err), runtime.ErrUnavailable) {
				return nil, classify(err)
			} else if err != nil {
				// It is for another platform, or is being removed.
				continue
			}
			places[digest] = len(stored)
			stored = append(stored, runtime.StoredImage{Digest: digest, Bytes: size})
		}
		image := &stored[places[digest]]
		image.Names = append(image.Names, named.String(), named.Name()+"@"+digest)
	}
	return stored, ctx.Err()
}

// Import implements runtime.Runtime.
func (r *Runtime) Import(ctx context.Context, archive io.Reader) ([]string, error) {
	plain, err := compression.DecompressStream(archive)
	if err != nil {
		return nil, fmt.Errorf("decompressing the archive: %w", err)
	}
	var names []string
	err = r.leased(ctx, func(ctx context.Context) error {
		imported, err := r.client.Import(ctx, plain, client.WithSkipMissing())
		for _, image := range imported {
			names = append(names, image.Name)
		}
		if err != nil {
			return fmt.Errorf("importing the archive: %w", err)
		}
		return nil
	})
	return names, errors.Join(classify(err), plain.Close())
}

// RemoveImage implements runtime.Runtime. An image whose name has moved on is collected by containerd itself.
func (r *Runtime) RemoveImage(ctx context.Context, ref, id string) error {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return fmt.Errorf("parsing the image's name: %w", err)
	}
	image, err := r.client.ImageService().Get(ctx, named.String())
	if err != nil || !strings.HasSuffix(id, "@"+image.Target.Digest.String()) {
		return ignoreNotFound(err)
	}
	users, err := r.client.ContainerService().List(ctx, fmt.Sprintf("image==%q", image.Name))
	if err != nil {
		return classify(err)
	}
	if len(users) > 0 {
		return runtime.ErrInUse
	}
	return ignoreNotFound(r.client.ImageService().Delete(ctx, image.Name, images.SynchronousDelete()))
}
