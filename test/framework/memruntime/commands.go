package memruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"berth/runtime"
)

// task is a process beside a container's main one.
type task struct {
	Process
	// done is closed once code is set.
	done chan struct{}
	code int32
}

type hook struct {
	command []string
	// started is nil until the hook is first run.
	started *task
}

func (d *Daemon) launchIn(run *container, command Command) (*task, error) {
	if run.State != runtime.Running {
		return nil, errors.New("the container is not running")
	}
	command.Env = run.env
	process, err := d.world.Launch(command)
	if err != nil {
		return nil, fmt.Errorf("launching the command: %w", err)
	}
	run.processes = append(run.processes, process)
	t := &task{Process: process, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.code = process.Wait()
	}()
	return t, nil
}

func (t *task) await(ctx context.Context) (int32, error) {
	select {
	case <-t.done:
		return t.code, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (c client) Exec(ctx context.Context, id string, request runtime.ExecRequest) (int32, error) {
	var started *task
	if err := c.with(ctx, id, func(run *container) (err error) {
		started, err = c.launchIn(run, Command{Args: request.Command, Stdin: request.Stdin, Stdout: request.Stdout, Stderr: request.Stderr})
		return err
	}); err != nil {
		return 0, err
	}
	defer started.Signal(syscall.SIGKILL)
	return started.await(ctx)
}

func (c client) PrepareHook(ctx context.Context, id, name string, command []string) (string, error) {
	return name, c.with(ctx, id, func(run *container) error {
		if run.hooks == nil {
			run.hooks = map[string]*hook{}
		}
		if run.hooks[name] == nil {
			run.hooks[name] = &hook{command: command}
		}
		return nil
	})
}

func (c client) RunHook(ctx context.Context, id, hookID string, _ []string) (int32, error) {
	var started *task
	if err := c.with(ctx, id, func(run *container) (err error) {
		h := run.hooks[hookID]
		if h == nil {
			return fmt.Errorf("hook %s: %w", hookID, runtime.ErrNotFound)
		}
		if h.started == nil {
			h.started, err = c.launchIn(run, Command{Args: h.command, Stdout: io.Discard, Stderr: io.Discard})
		}
		started = h.started
		return err
	}); err != nil {
		return 0, err
	}
	return started.await(ctx)
}
