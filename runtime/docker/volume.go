package docker

import (
	"context"
	"errors"
	"fmt"
	"path"

	continuity "github.com/containerd/continuity/fs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
)

// volumeSourceName is fixed for a pod, so that one which a crash leaves goes with the sandbox.
func volumeSourceName(uid types.UID) string { return "berth_volumes_" + string(uid) }

// withImageFiles makes a container that never starts, as Docker shows an image's files only through one.
// Of the image's volumes, Docker makes and fills only the wanted one.
func (r *Runtime) withImageFiles(ctx context.Context, pod types.UID, image runtime.Image, wanted string, use func(container string) error) error {
	name := volumeSourceName(pod)
	if err := r.Remove(ctx, name); err != nil {
		return err
	}
	// The daemon's default driver might keep the files on another machine.
	host := &container.HostConfig{NetworkMode: "none", VolumeDriver: "local"}
	for _, volume := range image.Volumes {
		if volume != wanted {
			host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeTmpfs, Target: volume})
		}
	}
	config := &container.Config{Image: image.Handle, Entrypoint: []string{"/never-started"}, NetworkDisabled: true}
	if _, err := r.client().ContainerCreate(ctx, config, host, nil, nil, name); err != nil {
		return classify(err)
	}
	return errors.Join(classify(use(name)), r.Remove(ctx, name))
}

// ResolvePaths implements runtime.Runtime.
func (r *Runtime) ResolvePaths(ctx context.Context, pod types.UID, image runtime.Image, paths []string) ([]runtime.ImagePath, error) {
	var found []runtime.ImagePath
	err := r.withImageFiles(ctx, pod, image, "", func(container string) error {
		known := map[string]runtime.ImagePath{"/": {Path: "/"}}
		for _, name := range paths {
			resolved, err := r.resolve(ctx, container, name, known)
			if err != nil {
				return fmt.Errorf("finding %s: %w", name, err)
			}
			found = append(found, resolved)
		}
		return nil
	})
	return found, err
}

// resolve goes step by step, as Docker tells only where the last element of a path leads.
func (r *Runtime) resolve(ctx context.Context, container, name string, known map[string]runtime.ImagePath) (runtime.ImagePath, error) {
	if found, present := known[name]; present {
		return found, nil
	}
	parent, err := r.resolve(ctx, container, path.Dir(name), known)
	if err != nil {
		return parent, err
	}
	found := runtime.ImagePath{Path: path.Join(parent.Path, path.Base(name))}
	stat, err := r.client().ContainerStatPath(ctx, container, found.Path)
	if err == nil && stat.LinkTarget != "" {
		found.Path = stat.LinkTarget
		stat, err = r.client().ContainerStatPath(ctx, container, found.Path)
	}
	found.IsFile = err == nil && !stat.Mode.IsDir()
	known[name] = found
	return found, ignoreNotFound(err)
}

// CopyVolume implements runtime.Runtime.
func (r *Runtime) CopyVolume(ctx context.Context, request runtime.VolumeRequest) error {
	if request.Previous != "" {
		copied, err := r.copyAnonymousVolume(ctx, request.Previous, request)
		if copied || ignoreNotFound(err) != nil {
			return classify(err)
		}
	}
	return r.withImageFiles(ctx, request.Pod, request.Image, request.Path, func(container string) error {
		copied, err := r.copyAnonymousVolume(ctx, container, request)
		if err == nil && !copied {
			return fmt.Errorf("docker has made no volume for %s", request.Path)
		}
		return err
	})
}

func (r *Runtime) copyAnonymousVolume(ctx context.Context, id string, request runtime.VolumeRequest) (found bool, err error) {
	details, err := r.client().ContainerInspect(ctx, id)
	if err != nil {
		return false, fmt.Errorf("inspecting the last run: %w", err)
	}
	for _, point := range details.Mounts {
		if point.Type == mount.TypeVolume && path.Join("/", point.Destination) == request.Path {
			if err := continuity.CopyDir(request.To, point.Source, continuity.WithAllowXAttrErrors()); err != nil {
				return true, fmt.Errorf("copying the last run's volume: %w", err)
			}
			return true, nil
		}
	}
	return false, nil
}
