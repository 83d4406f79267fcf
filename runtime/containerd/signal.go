package containerd

import (
	"context"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/cgroup"
)

// Signal implements runtime.Runtime. containerd runs runc for each signal, which takes longer than most programs need to exit.
func (r *Runtime) Signal(ctx context.Context, id string, signal syscall.Signal) error {
	// runc does more for SIGKILL than to send it, such as thawing the container.
	if signal != syscall.SIGKILL {
		if process, err := r.process(ctx, id, ""); err == nil && process.Status == task.Status_RUNNING && signalDirectly(int(process.Pid), id, signal) {
			return nil
		}
	}
	_, err := r.client.TaskService().Kill(ctx, &tasks.KillRequest{ContainerID: id, Signal: uint32(signal)})
	return ignoreNotFound(err)
}

// signalDirectly pins the process before it checks that it is the container's, so a number that was used again is never signalled.
func signalDirectly(pid int, containerID string, signal syscall.Signal) (sent bool) {
	pinned, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(pinned) }()
	return cgroup.Names(pid, containerID) && unix.PidfdSendSignal(pinned, signal, nil, 0) == nil
}
