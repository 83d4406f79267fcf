package containerd

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/pkg/cio"

	"berth/internal/agent/host/diskusage"
	"berth/runtime"
	"berth/runtime/internal/session"
)

// execCleanup bounds the clean-up after a command, which must go on when the caller has given up.
const execCleanup = 10 * time.Second

// Exec implements runtime.Runtime.
func (r *Runtime) Exec(ctx context.Context, id string, request runtime.ExecRequest) (int32, error) {
	process, err := r.execSpec(ctx, id, request.Command, request.TTY)
	if err != nil {
		return 0, classify(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	service := r.client.TaskService()
	execID := "exec-" + rand.Text()
	inputEnded := make(chan struct{})
	streams, err := r.execStreams(id, execID, request, func() { close(inputEnded) })
	if err != nil {
		return 0, err
	}
	defer func() {
		streams.Cancel()
		_ = streams.Close()
	}()
	pipes := streams.Config()
	_, err = service.Exec(ctx, &tasks.ExecProcessRequest{
		ContainerID: id,
		ExecID:      execID,
		Spec:        process,
		Terminal:    request.TTY,
		Stdin:       pipes.Stdin,
		Stdout:      pipes.Stdout,
		Stderr:      pipes.Stderr,
	})
	if err != nil {
		return 0, classify(err)
	}
	pid, err := r.startExec(ctx, id, execID)
	if err != nil {
		r.endExec(ctx, id, execID, false)
		return 0, classify(err)
	}
	// A failure of these calls means that the command has ended, which Wait reports.
	go func() {
		for {
			select {
			case <-inputEnded:
				inputEnded = nil
				_, _ = service.CloseIO(ctx, &tasks.CloseIORequest{ContainerID: id, ExecID: execID, Stdin: true})
			case size := <-request.Resize:
				_, _ = service.ResizePty(ctx, &tasks.ResizePtyRequest{ContainerID: id, ExecID: execID, Width: uint32(size.Width), Height: uint32(size.Height)})
			case <-ctx.Done():
				return
			}
		}
	}()
	exit, err := service.Wait(ctx, &tasks.WaitRequest{ContainerID: id, ExecID: execID})
	if err == nil {
		// The output is complete when the shim closes the pipes, unless the caller gives up first.
		defer context.AfterFunc(ctx, func() { _ = streams.Close() })()
		streams.Wait()
	}
	// A restart of containerd is no reason to cut a hook short.
	if ctx.Err() != nil || (err != nil && request.Periodic) {
		killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), execCleanup)
		defer cancel()
		session.Session{Leader: pid, LeaderExited: err == nil, ContainerID: id}.Kill(killing, request.Periodic)
	}
	r.endExec(ctx, id, execID, err != nil)
	return int32(exit.GetExitStatus()), classify(err)
}

// startExec is not cut off by ctx, which could leave a process that the shim does not know of.
func (r *Runtime) startExec(ctx context.Context, id, execID string) (pid int, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), execCleanup)
	defer cancel()
	started, err := r.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: id, ExecID: execID})
	if err != nil {
		return 0, fmt.Errorf("starting the command: %w", native(err))
	}
	return int(started.Pid), nil
}

// endExec has nobody to tell of a failure. What it leaves goes with the container.
func (r *Runtime) endExec(ctx context.Context, id, execID string, kill bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), execCleanup)
	defer cancel()
	service := r.client.TaskService()
	if kill {
		_, _ = service.Kill(ctx, &tasks.KillRequest{ContainerID: id, ExecID: execID, Signal: uint32(syscall.SIGKILL)})
		_, _ = service.Wait(ctx, &tasks.WaitRequest{ContainerID: id, ExecID: execID})
	}
	_, _ = service.DeleteProcess(ctx, &tasks.DeleteProcessRequest{ContainerID: id, ExecID: execID})
}

func (r *Runtime) execStreams(id, execID string, request runtime.ExecRequest, inputEnded func()) (cio.IO, error) {
	if request.Stdin != nil {
		request.Stdin = &endReporter{Reader: request.Stdin, ended: inputEnded}
	}
	options := []cio.Opt{cio.WithFIFODir(r.sandboxDir(podOf(id)).path("exec"))}
	if request.TTY {
		options = append(options, cio.WithTerminal)
		request.Stderr = nil
	}
	return cio.NewCreator(append(options, cio.WithStreams(request.Stdin, request.Stdout, request.Stderr))...)(execID)
}

type endReporter struct {
	io.Reader
	ended func()
}

func (r *endReporter) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err != nil && r.ended != nil {
		r.ended()
		r.ended = nil
	}
	return n, err //nolint:wrapcheck // io.EOF must pass unchanged.
}

// Written implements runtime.Runtime.
func (r *Runtime) Written(ctx context.Context, id string) (diskusage.Usage, error) {
	usage, err := r.client.SnapshotService(snapshotter).Usage(ctx, id)
	return diskusage.Usage{Bytes: usage.Size, Inodes: usage.Inodes}, classify(err)
}
