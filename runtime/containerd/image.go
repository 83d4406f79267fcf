package containerd

import (
	"context"
	"fmt"
	"sync"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"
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

// Image implements runtime.Images.
func (r *Runtime) Image(ctx context.Context, ref string) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return runtime.Image{}, err
	}
	details, err := r.imageDetails(ctx, named.String())
	if err == nil {
		err = r.ensureUnpacked(ctx, named.String(), details)
	}
	if err != nil {
		return runtime.Image{}, classify(err)
	}
	return runtime.Image{Handle: named.String(), ID: named.Name() + "@" + details.digest, StopSignal: details.config.StopSignal}, nil
}

func (r *Runtime) imageDetails(ctx context.Context, name string) (*imageDetails, error) {
	image, err := r.client.GetImage(ctx, name)
	if err != nil {
		return nil, err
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
		return nil, err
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

// ensureUnpacked serves images that were imported without unpacking.
func (r *Runtime) ensureUnpacked(ctx context.Context, name string, details *imageDetails) error {
	if _, err := r.client.SnapshotService(snapshotter).Stat(ctx, details.layers); !errdefs.IsNotFound(err) {
		return err
	}
	image, err := r.client.GetImage(ctx, name)
	if err != nil {
		return err
	}
	return image.Unpack(ctx, snapshotter)
}

// Pull implements runtime.Images.
func (r *Runtime) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(request.Reference)
	if err != nil {
		return runtime.Image{}, err
	}
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: config.ConfigureHosts(ctx, config.HostOptions{})})
	_, err = r.client.Pull(ctx, named.String(), client.WithResolver(resolver), client.WithPullUnpack, client.WithPullSnapshotter(snapshotter))
	if err != nil {
		return runtime.Image{}, fmt.Errorf("pulling %s: %w", request.Reference, classify(err))
	}
	return r.Image(ctx, request.Reference)
}
