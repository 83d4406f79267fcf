package steps

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/podenv"
	"berth/internal/agent/volume"
	"berth/internal/backoff"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// pullError is the failure to get the image of a volume.
type pullError struct{ error }

func (e pullError) Unwrap() error { return e.error }

func mountVolumes(j *job) action {
	pod, config := j.pod.Desired.Pod, j.pod.Desired.Config
	sources, sandbox := j.sources(j.pod), j.pod.Observed.Sandbox
	images := map[string]string{}
	return callThen(
		func(ctx context.Context) error {
			// Only the folder would lead to the mounts of a pod that has no container yet.
			if err := j.folder.Create(); err != nil {
				return err
			}
			for _, wanted := range volume.MountedImages(pod) {
				path, err := j.mountImage(ctx, sources, sandbox.Labels, wanted)
				if err != nil {
					return fmt.Errorf("volume %s: %w", wanted.Name, err)
				}
				images[wanted.Name] = path
			}
			return j.Volumes.Mount(ctx, pod, config)
		},
		func(done *completion) {
			done.progress.mounted = true
			done.progress.mountedImages = images
		},
	)
}

// mountImage gets the image as a container's would be, with the pod's logins.
func (j *job) mountImage(ctx context.Context, sources podenv.Sources, pod runtime.PodLabels, wanted *v1.Volume) (string, error) {
	find := func(ctx context.Context) (runtime.Image, error) {
		user := &v1.Container{Image: wanted.Image.Reference, ImagePullPolicy: wanted.Image.PullPolicy}
		image, err := j.Images.Find(ctx, sources, user, func(string) {})
		if err != nil {
			return image, pullError{fmt.Errorf("getting image %s: %w", user.Image, err)}
		}
		return image, nil
	}
	return j.Runtime.MountImage(ctx, runtime.ImageMountRequest{Pod: pod, Volume: wanted.Name, Find: find, CopyTo: j.folder.VolumeDir(wanted.Name)})
}

func mountRetryPolicy(node *Node, err error) backoff.Policy {
	if _, pulling := errors.AsType[pullError](err); pulling {
		return pullRetryPolicy(node, err)
	}
	return QuickRetry()
}

func mountFailureReason(err error, failures int) string {
	if _, pulling := errors.AsType[pullError](err); pulling {
		return pullFailureReason(err, failures)
	}
	return plan.ReasonCreating
}
