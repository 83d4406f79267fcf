package docker

import (
	"context"
	"errors"
	"fmt"
	"os"

	"berth/internal/agent/volume/gnutar"
	"berth/internal/agent/volume/safefs"
	"berth/runtime"
)

// MountImage implements runtime.Runtime. Docker shows an image's files only as a container's archive, so they are copied.
func (r *Runtime) MountImage(ctx context.Context, request runtime.ImageMountRequest) (string, error) {
	if _, err := os.Lstat(request.CopyTo); err == nil {
		return request.CopyTo, nil
	}
	image, err := request.Find(ctx)
	if err != nil {
		return "", err
	}
	draft := request.CopyTo + ".new"
	if err := errors.Join(safefs.RemoveAll(draft), os.MkdirAll(draft, 0o700), os.Chmod(draft, 0o755)); err != nil {
		return "", err
	}
	err = r.withImageFiles(ctx, request.Pod.UID, image, "", func(container string) error { return r.export(ctx, container, draft) })
	if err != nil {
		return "", err
	}
	if err := os.Rename(draft, request.CopyTo); err != nil {
		return "", fmt.Errorf("putting the image's files in place: %w", err)
	}
	return request.CopyTo, nil
}

func (r *Runtime) export(ctx context.Context, container, to string) error {
	files, err := r.client().ContainerExport(ctx, container)
	if err != nil {
		return fmt.Errorf("asking Docker for the image's files: %w", err)
	}
	defer func() { _ = files.Close() }()
	if err := gnutar.Run(ctx, files, nil, "--extract", "--same-owner", "--same-permissions", "--directory="+to); err != nil {
		return fmt.Errorf("copying the image's files: %w", err)
	}
	root, err := os.OpenRoot(to)
	if err != nil {
		return fmt.Errorf("opening the copy: %w", err)
	}
	defer func() { _ = root.Close() }()
	// Docker adds these to each container. A folder in which the image has something stays.
	for _, name := range []string{".dockerenv", "dev/console", "dev/pts", "dev/shm", "dev", "etc/hostname", "etc/hosts", "etc/mtab", "etc/resolv.conf", "etc", "proc", "sys"} {
		_ = root.Remove(name)
	}
	return nil
}
