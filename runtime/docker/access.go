package docker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/diskusage"
	"berth/internal/backoff"
	"berth/runtime"
	"berth/runtime/internal/session"
)

// Exec implements runtime.Runtime.
func (r *Runtime) Exec(ctx context.Context, id string, request runtime.ExecRequest) (int32, error) {
	created, err := r.client().ContainerExecCreate(ctx, id, container.ExecOptions{
		Cmd:          request.Command,
		Tty:          request.TTY,
		AttachStdin:  request.Stdin != nil,
		AttachStdout: true,
		AttachStderr: true,
	})
	if err != nil {
		return 0, classify(err)
	}
	stream, err := r.client().ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{Tty: request.TTY})
	if err != nil {
		return 0, classify(err)
	}
	defer stream.Close()
	if request.Stdin != nil {
		go func() {
			// A failure means that the command has ended.
			_, _ = io.Copy(stream.Conn, request.Stdin)
			_ = stream.CloseWrite()
		}()
	}
	copied := make(chan error, 1)
	go func() { copied <- copyOutput(request.Stdout, request.Stderr, stream.Reader, request.TTY) }()
	for {
		select {
		case size := <-request.Resize:
			_ = r.client().ContainerExecResize(ctx, created.ID, container.ResizeOptions{Width: uint(size.Width), Height: uint(size.Height)})
		case <-ctx.Done():
			r.killExec(ctx, id, created.ID, request.Periodic)
			stream.Close()
			// The copy fails on the closed stream. Waiting for it keeps it from writing after the return.
			return 0, cmp.Or(ctx.Err(), <-copied)
		case err := <-copied:
			if err != nil {
				r.killExec(ctx, id, created.ID, request.Periodic)
				return 0, classify(err)
			}
			// The command may close its output before it exits.
			code, err := r.awaitExec(ctx, id, created.ID, true)
			if err != nil {
				r.killExec(ctx, id, created.ID, request.Periodic)
			}
			return code, err
		}
	}
}

// killExec signals the processes itself, as Docker has no call for it.
func (r *Runtime) killExec(ctx context.Context, id, execID string, interruptFirst bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if command, err := r.awaitExecStart(ctx, execID); err == nil {
		session.Session{Leader: command.Pid, LeaderExited: !command.Running, ContainerID: id}.Kill(ctx, interruptFirst)
	}
}

// awaitExecStart waits until a command has a process ID or has failed to start. The process may run before
// Docker knows its ID, and no event tells when it does.
func (r *Runtime) awaitExecStart(ctx context.Context, execID string) (container.ExecInspect, error) {
	pause := backoff.Policy{Start: 5 * time.Millisecond, Max: 200 * time.Millisecond}
	for looks := 1; ; looks++ {
		command, err := r.client().ContainerExecInspect(ctx, execID)
		if err != nil {
			return command, fmt.Errorf("inspecting the command: %w", err)
		}
		if command.Pid != 0 || command.ExitCode != 0 {
			return command, nil
		}
		if err := backoff.Wait(ctx, pause.Delay(looks)); err != nil {
			return command, err
		}
	}
}

// copyOutput takes apart the two streams that Docker interleaves when there is no terminal.
func copyOutput(stdout, stderr io.Writer, from io.Reader, terminal bool) (err error) {
	if terminal {
		_, err = io.Copy(stdout, from)
	} else {
		_, err = stdcopy.StdCopy(stdout, stderr, from)
	}
	if err != nil {
		return fmt.Errorf("passing on the output: %w", err)
	}
	return nil
}

// Written implements runtime.Runtime.
func (r *Runtime) Written(ctx context.Context, id string) (diskusage.Usage, error) {
	details, err := r.client().ContainerInspect(ctx, id)
	if err != nil {
		return diskusage.Usage{}, classify(err)
	}
	var counter diskusage.Counter
	var usage diskusage.Usage
	for _, point := range details.Mounts {
		if point.Type == mount.TypeVolume {
			usage = usage.Plus(counter.Measure(point.Source))
		}
	}
	// Docker's own figure has no inodes, and takes a sparse file at its full length. Only overlay2 shows where the layer is.
	if layer := details.GraphDriver.Data["UpperDir"]; layer != "" {
		return usage.Plus(counter.Measure(layer)), nil
	}
	details, _, err = r.client().ContainerInspectWithRaw(ctx, id, true)
	if err != nil {
		return diskusage.Usage{}, classify(err)
	}
	return usage.Plus(diskusage.Usage{Bytes: ptr.Deref(details.SizeRw, 0)}), nil
}
