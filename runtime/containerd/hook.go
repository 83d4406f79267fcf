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

	"berth/runtime"
)

// PrepareHook implements runtime.Runtime. Here the caller chooses a process's ID, so RunHook can do the rest.
func (r *Runtime) PrepareHook(_ context.Context, _, name string, _ []string) (string, error) {
	return name, nil
}

// RunHook implements runtime.Runtime. The shim keeps the process until the container is released.
func (r *Runtime) RunHook(ctx context.Context, containerID, hookID string, command []string) (int32, error) {
	execID, err := r.ensureHookStarted(ctx, containerID, hookID, command)
	if err != nil {
		return 0, classify(err)
	}
	exit, err := r.client.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: containerID, ExecID: execID})
	return int32(exit.GetExitStatus()), classify(err)
}

// ensureHookStarted starts only a process that it has made itself. One whose start has failed looks new, and
// a second start crashes the shim, with the whole pod. So each attempt has a process of its own.
func (r *Runtime) ensureHookStarted(ctx context.Context, containerID, hookID string, command []string) (execID string, err error) {
	execID = hookID
	for attempt := 2; ; attempt++ {
		process, err := r.process(ctx, containerID, execID)
		if isNotFound(err) {
			return execID, r.startHook(ctx, containerID, execID, command)
		}
		if err != nil || process.Status != task.Status_CREATED {
			return execID, err
		}
		execID = fmt.Sprint(hookID, "-", attempt)
	}
}

func (r *Runtime) startHook(ctx context.Context, containerID, execID string, command []string) error {
	process, err := r.execSpec(ctx, containerID, command, false)
	if err != nil {
		return err
	}
	// Given no streams, the shim opens /dev/null for reading only, and the hook's first write fails.
	// Given files, it drains the hook's pipes itself, whether or not the agent runs.
	stdout, stderr := twoNames(os.DevNull)
	service := r.client.TaskService()
	_, err = service.Exec(ctx, &tasks.ExecProcessRequest{ContainerID: containerID, ExecID: execID, Spec: process, Stdout: stdout, Stderr: stderr})
	if errdefs.IsAlreadyExists(native(err)) {
		// An earlier call that was cut off has only now arrived.
		return fmt.Errorf("registering the hook: %w", runtime.ErrUnavailable)
	}
	if err == nil {
		_, err = service.Start(ctx, &tasks.StartRequest{ContainerID: containerID, ExecID: execID})
	}
	return err //nolint:wrapcheck // RunHook classifies it.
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
