package steps

import "context"

func mountVolumes(j *job) action {
	pod, config := j.pod.Desired.Pod, j.pod.Desired.Config
	return callThen(
		func(ctx context.Context) error {
			// Only the folder would lead to the mounts of a pod that has no container yet.
			if err := j.folder.Create(); err != nil {
				return err
			}
			return j.Volumes.Mount(ctx, pod, config)
		},
		func(done *completion) { done.progress.mounted = true },
	)
}
