package docker

import (
	"context"
	"fmt"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"berth/runtime"
)

// PrepareHook implements runtime.Runtime.
func (r *Runtime) PrepareHook(ctx context.Context, containerID, _ string, command []string) (string, error) {
	created, err := r.client().ContainerExecCreate(ctx, containerID, container.ExecOptions{Cmd: command})
	return created.ID, classify(err)
}

// RunHook implements runtime.Runtime. The command runs detached, so it does not depend on this connection.
func (r *Runtime) RunHook(ctx context.Context, containerID, hookID string, _ []string) (int32, error) {
	return r.awaitExec(ctx, containerID, hookID, false)
}

// awaitExec waits for a command's exit code, and first starts the command if nobody has.
func (r *Runtime) awaitExec(ctx context.Context, containerID, execID string, started bool) (int32, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exits, errs := r.subscribe(ctx, filters.Arg("container", containerID), filters.Arg("event", "exec_die"), filters.Arg("event", "die"))
	for {
		command, err := r.client().ContainerExecInspect(ctx, execID)
		switch {
		case err != nil:
			return 0, classify(err)
		case command.Running:
		case started || command.Pid != 0 || command.ExitCode != 0:
			return int32(command.ExitCode), nil
		default:
			if err := r.client().ContainerExecStart(ctx, execID, container.ExecStartOptions{Detach: true}); err != nil {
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
