package docker

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// If dockerd or its containerd is killed while it starts a container, the process may run although Docker holds that it
// never began. No call to Docker ends such a stray: it would run beside the container's next run, and outlive its pod.

func (r *Runtime) start(ctx context.Context, id string) error {
	err := r.client().ContainerStart(ctx, id, container.StartOptions{})
	if err != nil {
		r.endStrays(ctx, id)
		return fmt.Errorf("starting the container: %w", err)
	}
	return nil
}

// endAllStrays is for a daemon that has just come back. One that fails here fails the next call too.
func (r *Runtime) endAllStrays(ctx context.Context) {
	summaries, _ := r.list(ctx, runtime.LabelFormat)
	for _, summary := range summaries {
		if summary.State == container.StateCreated {
			r.endStrays(ctx, summary.ID)
		}
	}
}

// endStrays pins the processes before it asks Docker, whose answer waits for a start that is under way.
func (r *Runtime) endStrays(ctx context.Context, id string) {
	var pinned []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || !cgroup.Names(pid, id) {
			continue
		}
		if process, err := unix.PidfdOpen(pid, 0); err == nil {
			defer func() { _ = unix.Close(process) }()
			if cgroup.Names(pid, id) {
				pinned = append(pinned, process)
			}
		}
	}
	if len(pinned) == 0 {
		return
	}
	if details, err := r.client().ContainerInspect(ctx, id); err == nil && !details.State.Running {
		for _, process := range pinned {
			// One that has exited meanwhile needs no signal.
			_ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0)
		}
	}
}
