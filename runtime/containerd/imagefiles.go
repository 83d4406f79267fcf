package containerd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/containerd/containerd/v2/core/mount"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume/safefs"
)

// withImageFiles mounts an image read-only while use runs. The mount is in the pod's sandbox, so a crash leaks nothing.
func (r *Runtime) withImageFiles(ctx context.Context, pod types.UID, image *imageDetails, use func(root string) error) error {
	return r.withView(ctx, image, func(mounts []mount.Mount) error { return r.withMounts(pod, mounts, use) })
}

// withView gives use the read-only mounts of an image. They name only its layers, so they may outlast the view.
func (r *Runtime) withView(ctx context.Context, image *imageDetails, use func([]mount.Mount) error) error {
	return r.leased(ctx, func(ctx context.Context) error {
		snapshots := r.client.SnapshotService(snapshotter)
		key := "view-" + rand.Text()
		mounts, err := snapshots.View(ctx, key, image.layers)
		if err != nil {
			return fmt.Errorf("making a view of the image: %w", err)
		}
		return errors.Join(use(mounts), snapshots.Remove(ctx, key))
	})
}

func (r *Runtime) withMounts(pod types.UID, mounts []mount.Mount, use func(root string) error) error {
	root := r.sandboxDir(pod).scratchMount()
	if err := errors.Join(safefs.Unmount(root), os.MkdirAll(root, 0o700)); err != nil {
		return err
	}
	if err := mount.All(mounts, root); err != nil {
		return fmt.Errorf("mounting the layers: %w", err)
	}
	return errors.Join(use(root), safefs.Unmount(root))
}
