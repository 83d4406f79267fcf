package containerd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/moby/sys/mountinfo"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
)

// A container that never starts keeps the layers of each image that a pod has mounted.

func imageHolderPrefix(uid types.UID) string { return string(uid) + ".image" }

// MountImage implements runtime.Runtime.
func (r *Runtime) MountImage(ctx context.Context, request runtime.ImageMountRequest) (string, error) {
	path := r.sandboxDir(request.Pod.UID).path("volume." + request.Volume)
	if mounted, _ := mountinfo.Mounted(path); mounted {
		return path, nil
	}
	found, err := request.Find(ctx)
	if err != nil {
		return "", err
	}
	image, err := r.detailsOf(ctx, found)
	if err != nil {
		return "", err
	}
	record := containers.Container{ID: fmt.Sprintf("%s%.6x", imageHolderPrefix(request.Pod.UID), sha256.Sum256([]byte(request.Volume))), Image: found.Handle}
	record.Labels, err = request.Pod.Encode()
	if err != nil {
		return "", err
	}
	record.Labels[labelKeepLayers] = image.layers
	if err := r.deleteRecord(ctx, record.ID); err != nil {
		return "", err
	}
	if err := r.store(ctx, record, &specs.Spec{Linux: &specs.Linux{}}); err != nil {
		return "", err
	}
	return path, classify(r.withView(ctx, image, func(mounts []mount.Mount) error {
		if err := errors.Join(os.MkdirAll(path, 0o700), mount.All(mounts, path)); err != nil {
			return fmt.Errorf("mounting the layers: %w", err)
		}
		return nil
	}))
}

func (r *Runtime) releaseMountedImages(ctx context.Context, uid types.UID) error {
	isHolder := func(id string) bool { return strings.HasPrefix(id, imageHolderPrefix(uid)) }
	if ids, complete := r.index.Of(uid); complete && !slices.ContainsFunc(ids, isHolder) {
		return nil
	}
	records, err := r.recordsOf(ctx, uid)
	if err != nil {
		return classify(err)
	}
	for _, record := range records {
		if !isHolder(record.ID) {
			continue
		}
		if err := r.deleteRecord(ctx, record.ID); err != nil {
			return err
		}
		r.collectLayersOf(ctx, record)
	}
	return nil
}
