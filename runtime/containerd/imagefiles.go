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
	return r.leased(ctx, func(ctx context.Context) error { return r.viewImage(ctx, pod, image, use) })
}

func (r *Runtime) viewImage(ctx context.Context, pod types.UID, image *imageDetails, use func(root string) error) (err error) {
	snapshots := r.client.SnapshotService(snapshotter)
	key := "view-" + rand.Text()
	mounts, err := snapshots.View(ctx, key, image.layers)
	if err != nil {
		return fmt.Errorf("making a view of the image: %w", err)
	}
	defer func() { err = errors.Join(err, snapshots.Remove(ctx, key)) }()
	return r.withMounts(pod, mounts, use)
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
