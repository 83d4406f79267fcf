package docker

import (
	"context"
	"fmt"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"berth/runtime"
)

// PrepareHook implements runtime.Hooks.
func (r *Runtime) PrepareHook(ctx context.Context, containerID, _ string, command []string) (string, error) {
	created, err := r.client.ContainerExecCreate(ctx, containerID, container.ExecOptions{Cmd: command})
	return created.ID, classify(err)
}

// RunHook implements runtime.Hooks. The command runs detached, so it does not depend on this connection.
func (r *Runtime) RunHook(ctx context.Context, containerID, hookID string) (int32, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exits, errs := r.subscribe(ctx, filters.Arg("container", containerID), filters.Arg("event", "exec_die"), filters.Arg("event", "die"))
	for started := false; ; {
		hook, err := r.client.ContainerExecInspect(ctx, hookID)
		switch {
		case err != nil:
			return 0, classify(err)
		case hook.Running:
		case started || hook.Pid != 0 || hook.ExitCode != 0:
			return int32(hook.ExitCode), nil
		default:
			if err := r.client.ContainerExecStart(ctx, hookID, container.ExecStartOptions{Detach: true}); err != nil {
				return 0, classify(err)
			}
			started = true
			continue
		}
		select {
		case event := <-exits:
			if event.Action == "die" {
				return 0, fmt.Errorf("the container has exited: %w", runtime.ErrNotFound)
			}
		case err := <-errs:
			return 0, classify(err)
		}
	}
}
