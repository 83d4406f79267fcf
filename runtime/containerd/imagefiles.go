package containerd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/containerd/containerd/v2/core/mount"
	continuity "github.com/containerd/continuity/fs"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/safefs"
	"berth/runtime"
)

// withImageFiles mounts an image read-only while use runs. The mount is in the pod's sandbox, so a crash leaks nothing.
func (r *Runtime) withImageFiles(ctx context.Context, pod types.UID, image *imageDetails, use func(root string) error) error {
	return r.leased(ctx, func(ctx context.Context) error { return r.viewImage(ctx, pod, image, use) })
}

func (r *Runtime) viewImage(ctx context.Context, pod types.UID, image *imageDetails, use func(root string) error) (err error) {
	snapshots, key, root := r.client.SnapshotService(snapshotter), "view-"+rand.Text(), r.sandboxDir(pod).scratchMount()
	mounts, err := snapshots.View(ctx, key, image.layers)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, snapshots.Remove(ctx, key)) }()
	if err := errors.Join(safefs.Unmount(root), os.MkdirAll(root, 0o700)); err != nil {
		return err
	}
	if err := mount.All(mounts, root); err != nil {
		return err
	}
	return errors.Join(use(root), safefs.Unmount(root))
}

// imageVolumes makes an image's VOLUME folders writable under a read-only root, as Docker does.
// Otherwise the container's own layer serves as well. They lie beside the log, and go with the run.
func (r *Runtime) imageVolumes(ctx context.Context, spec runtime.ContainerSpec, image *imageDetails) (mounts []runtime.Mount, err error) {
	for i, declared := range slices.Sorted(maps.Keys(image.config.Volumes)) {
		target := path.Join("/", declared)
		if spec.Security.ReadOnlyRoot && !slices.ContainsFunc(spec.Mounts, func(m runtime.Mount) bool { return m.Target == target }) {
			mounts = append(mounts, runtime.Mount{Source: filepath.Join(filepath.Dir(spec.Log.Path), fmt.Sprint("image-volume-", i)), Target: target})
		}
	}
	if len(mounts) == 0 {
		return nil, nil
	}
	return mounts, r.withImageFiles(ctx, spec.Labels.Pod.UID, image, func(root string) error {
		for _, m := range mounts {
			original, err := continuity.RootPath(root, m.Target)
			if err := errors.Join(err, safefs.RemoveAll(m.Source), os.Mkdir(m.Source, 0o755)); err != nil {
				return err
			}
			if info, err := os.Stat(original); err != nil || !info.IsDir() {
				continue
			}
			if err := continuity.CopyDir(m.Source, original); err != nil {
				return fmt.Errorf("copying the image's volume %s: %w", m.Target, err)
			}
		}
		return nil
	})
}
