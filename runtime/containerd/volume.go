package containerd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	continuity "github.com/containerd/continuity/fs"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
)

// ResolvePaths implements runtime.Runtime.
func (r *Runtime) ResolvePaths(ctx context.Context, pod types.UID, image runtime.Image, paths []string) ([]runtime.ImagePath, error) {
	details, err := r.detailsOf(ctx, image)
	if err != nil {
		return nil, err
	}
	var found []runtime.ImagePath
	err = r.withImageFiles(ctx, pod, details, func(root string) error {
		for _, name := range paths {
			resolved, err := continuity.RootPath(root, name)
			if err != nil {
				return fmt.Errorf("finding %s: %w", name, err)
			}
			info, err := os.Lstat(resolved)
			found = append(found, runtime.ImagePath{Path: filepath.Join("/", strings.TrimPrefix(resolved, root)), IsFile: err == nil && !info.IsDir()})
		}
		return nil
	})
	return found, classify(err)
}

// CopyVolume implements runtime.Runtime.
func (r *Runtime) CopyVolume(ctx context.Context, request runtime.VolumeRequest) error {
	if request.Previous != "" {
		copied, err := r.copyFromRun(ctx, request)
		if copied || ignoreNotFound(err) != nil {
			return classify(err)
		}
	}
	image, err := r.detailsOf(ctx, request.Image)
	if err != nil {
		return err
	}
	return classify(r.withImageFiles(ctx, request.Pod, image, func(root string) error {
		_, err := copyFolder(root, request.Path, request.To)
		return err
	}))
}

// copyFromRun takes the data from what the run had mounted at the path, or else from its layer.
func (r *Runtime) copyFromRun(ctx context.Context, request runtime.VolumeRequest) (copied bool, err error) {
	spec, err := r.storedSpec(ctx, request.Previous)
	if err != nil {
		return false, err
	}
	for _, mounted := range spec.Mounts {
		if mounted.Destination == request.Path {
			return copyFolder(mounted.Source, "/", request.To)
		}
	}
	// A layer must not be mounted twice, and the shim has it until the release.
	if err := r.Release(ctx, request.Previous); err != nil {
		return false, err
	}
	mounts, err := r.client.SnapshotService(snapshotter).Mounts(ctx, request.Previous)
	if err != nil {
		return false, fmt.Errorf("finding the last run's files: %w", err)
	}
	err = r.withMounts(request.Pod, mounts, func(root string) (err error) {
		copied, err = copyFolder(root, request.Path, request.To)
		return err
	})
	return copied, err
}

// copyFolder resolves the path's symlinks within the root.
func copyFolder(root, path, to string) (found bool, err error) {
	from, err := continuity.RootPath(root, path)
	if err != nil {
		return false, fmt.Errorf("finding %s: %w", path, err)
	}
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || err == nil && !info.IsDir() {
		return false, nil
	}
	if err := continuity.CopyDir(to, from, continuity.WithAllowXAttrErrors()); err != nil {
		return true, fmt.Errorf("copying %s: %w", path, err)
	}
	return true, nil
}
