package steps

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// imageVolumes looks into an image that declares volumes. previous is the ID of the container's last run, or "".
func (j *job) imageVolumes(ctx context.Context, container *v1.Container, image runtime.Image, previous string) (volume.ImageVolumes, error) {
	if len(image.Volumes) == 0 {
		return volume.ImageVolumes{}, nil
	}
	paths := slices.Clone(image.Volumes)
	for _, mount := range container.VolumeMounts {
		paths = append(paths, path.Join("/", mount.MountPath))
	}
	found, err := j.Runtime.ResolvePaths(ctx, j.uid, image, paths)
	if err != nil {
		return volume.ImageVolumes{}, fmt.Errorf("looking at the image's volumes: %w", err)
	}
	volumes := volume.ImageVolumes{RuntimeMounts: image.RuntimeMountsVolumes, Resolved: map[string]string{}}
	for i, name := range paths {
		volumes.Resolved[name] = found[i].Path
		// No folder can be mounted on a file.
		if i < len(image.Volumes) && !found[i].IsFile {
			volumes.Paths = append(volumes.Paths, name)
		}
	}
	volumes.Copy = func(path, to string) error {
		// A copy that is given up starts over, so one that takes longer than a call would never end.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), imageTimeout)
		defer cancel()
		return j.Runtime.CopyVolume(ctx, runtime.VolumeRequest{Pod: j.uid, Image: image, Previous: previous, Path: path, To: to})
	}
	return volumes, nil
}

// saveImageVolumes comes before the containers of a pod that keeps its volumes are removed. The runtime may hold the data of some.
func (j *job) saveImageVolumes(ctx context.Context) error {
	pod, observed := j.pod.Desired.Pod, j.pod.Observed
	if pod == nil {
		return nil
	}
	for container := range podspec.Containers(&pod.Spec) {
		latest := observed.Latest(container.Name)
		if latest == nil || len(latest.Labels.ImageVolumes) > 0 {
			continue
		}
		image, err := j.Images.OnNode(ctx, latest.Labels.Image)
		if errors.Is(err, runtime.ErrNotFound) {
			continue
		}
		if err != nil {
			return fmt.Errorf("finding the image of container %s: %w", container.Name, err)
		}
		volumes, err := j.imageVolumes(ctx, container, image, latest.ID)
		if err != nil {
			return err
		}
		if err := j.folder.KeepImageVolumes(container, volumes); err != nil {
			return err
		}
	}
	return nil
}
