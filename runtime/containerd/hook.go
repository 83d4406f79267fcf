package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"
)

// PrepareHook implements runtime.Runtime. The shim keeps the process under its name until the container is released.
func (r *Runtime) PrepareHook(ctx context.Context, containerID, name string, command []string) (string, error) {
	process, err := r.execSpec(ctx, containerID, command, false)
	if err != nil {
		return "", classify(err)
	}
	// Given no streams, the shim opens /dev/null for reading only, and the hook's first write fails.
	// Given files, it drains the hook's pipes itself, whether or not the agent runs.
	stdout, stderr := twoNames(os.DevNull)
	_, err = r.client.TaskService().Exec(ctx, &tasks.ExecProcessRequest{
		ContainerID: containerID,
		ExecID:      name,
		Spec:        process,
		Stdout:      stdout,
		Stderr:      stderr,
	})
	if errdefs.IsAlreadyExists(native(err)) {
		err = nil
	}
	return name, classify(err)
}

// execSpec describes a command with the user, environment and limits of the container's main process.
func (r *Runtime) execSpec(ctx context.Context, containerID string, command []string, terminal bool) (*anypb.Any, error) {
	spec, err := r.storedSpec(ctx, containerID)
	if err != nil {
		return nil, err
	}
	if spec.Process == nil {
		return nil, errors.New("the container's spec has no process")
	}
	spec.Process.Args, spec.Process.Terminal = command, terminal
	if terminal {
		// The container's own TERM, if it has one, comes later and wins.
		spec.Process.Env = append([]string{"TERM=xterm"}, spec.Process.Env...)
	}
	encoded, err := typeurl.MarshalAnyToProto(spec.Process)
	if err != nil {
		return nil, fmt.Errorf("encoding the command: %w", err)
	}
	return encoded, nil
}

// RunHook implements runtime.Runtime.
func (r *Runtime) RunHook(ctx context.Context, containerID, hookID string) (int32, error) {
	process, err := r.process(ctx, containerID, hookID)
	if err == nil && process.Status == task.Status_CREATED {
		_, err = r.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: containerID, ExecID: hookID})
	}
	if err != nil {
		return 0, classify(err)
	}
	exit, err := r.client.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: containerID, ExecID: hookID})
	return int32(exit.GetExitStatus()), classify(err)
}
