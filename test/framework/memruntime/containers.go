package memruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/diskusage"
	"berth/runtime"
)

type container struct {
	runtime.Container
	args, env []string
	// input is nil unless the container keeps its input open.
	input     *io.PipeWriter
	stdin     io.Reader
	stdinOnce bool
	output    *output
	// processes are the main one, and then the commands and hooks that have been started.
	processes []Process
	hooks     map[string]*hook
}

func (d *Daemon) newID() string {
	d.serial++
	return fmt.Sprintf("%064x", d.serial)
}

func (d *Daemon) podOf(uid types.UID) *pod {
	if d.pods[uid] == nil {
		d.pods[uid] = &pod{}
	}
	return d.pods[uid]
}

func (d *Daemon) noteRemoval(labels runtime.PodLabels) {
	if p := d.pods[labels.UID]; p.sandbox == nil && len(p.containers) == 0 {
		delete(d.pods, labels.UID)
	}
	d.announce(labels)
}

func (c client) CreateSandbox(ctx context.Context, spec runtime.SandboxSpec) (sandbox runtime.Sandbox, err error) {
	err = c.call(ctx, func() error {
		p := c.podOf(spec.Labels.UID)
		if p.sandbox != nil {
			return errors.New("the pod already has a sandbox")
		}
		sandbox = runtime.Sandbox{ID: c.newID(), Labels: spec.Labels, Ready: true}
		if !spec.Labels.HostNetwork {
			sandbox.NetNS = "memory:" + sandbox.ID
		}
		p.sandbox = new(sandbox)
		return nil
	})
	return sandbox, err
}

func (c client) RemoveSandbox(ctx context.Context, uid types.UID) error {
	return c.call(ctx, func() error {
		if sandbox := c.view(uid).Sandbox; sandbox != nil {
			c.pods[uid].sandbox = nil
			c.noteRemoval(sandbox.Labels)
		}
		return nil
	})
}

func (c client) Create(ctx context.Context, spec runtime.ContainerSpec) (id string, err error) {
	err = c.call(ctx, func() error {
		image, present := c.images[spec.Image.Handle]
		if !present {
			return fmt.Errorf("image %s: %w", spec.Image.Handle, runtime.ErrNotFound)
		}
		p := c.podOf(spec.Labels.Pod.UID)
		if slices.ContainsFunc(p.containers, func(other *container) bool {
			return other.Labels.Name == spec.Labels.Name && other.Labels.Attempt == spec.Labels.Attempt
		}) {
			return errors.New("the pod already has that run of the container")
		}
		id = c.newID()
		run := &container{
			Container: runtime.Container{ID: id, Labels: spec.Labels, State: runtime.Created},
			args:      image.commandFor(spec), env: slices.Concat(image.Env, spec.Env), stdinOnce: spec.StdinOnce, output: newOutput(),
		}
		if spec.Stdin {
			run.stdin, run.input = io.Pipe()
		}
		p.containers, c.containers[id] = append(p.containers, run), run
		return nil
	})
	return id, err
}

// with is call for work on one container.
func (c client) with(ctx context.Context, id string, work func(*container) error) error {
	return c.call(ctx, func() error {
		if run := c.containers[id]; run != nil && c.owner.Owns(run.Labels.Pod) {
			return work(run)
		}
		return fmt.Errorf("container %s: %w", id, runtime.ErrNotFound)
	})
}

func unlessGone(err error) error {
	if errors.Is(err, runtime.ErrNotFound) {
		return nil
	}
	return err
}

func (c client) Start(ctx context.Context, id string) error {
	return c.with(ctx, id, func(run *container) error {
		if run.State != runtime.Created {
			return nil
		}
		run.StartedAt = time.Now()
		process, err := c.world.Launch(Command{Args: run.args, Env: run.env, Stdin: run.stdin, Stdout: run.output, Stderr: run.output})
		if err != nil {
			c.noteExit(run, runtime.FailedStart(err.Error(), time.Now()))
			return nil
		}
		run.State, run.processes = runtime.Running, []Process{process}
		go func() {
			code := process.Wait()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.noteExit(run, runtime.ExitWithCode(code, false, time.Now()))
		}()
		return nil
	})
}

func (d *Daemon) noteExit(run *container, exit runtime.Exit) {
	for _, process := range run.processes {
		process.Signal(syscall.SIGKILL)
	}
	if run.input != nil {
		// Closing a pipe cannot fail.
		_ = run.input.Close()
	}
	run.State, run.Exit, run.Unreleased, run.processes = runtime.Exited, exit, true, nil
	d.announce(run.Labels.Pod)
}

func (c client) Signal(ctx context.Context, id string, signal syscall.Signal) error {
	return unlessGone(c.with(ctx, id, func(run *container) error {
		if run.State == runtime.Running {
			run.processes[0].Signal(signal)
		}
		return nil
	}))
}

func (c client) Release(ctx context.Context, id string) error {
	return unlessGone(c.with(ctx, id, func(run *container) error {
		if run.State == runtime.Exited {
			run.Unreleased = false
			run.output.end()
		}
		return nil
	}))
}

func (c client) Remove(ctx context.Context, id string) error {
	return unlessGone(c.with(ctx, id, func(run *container) error {
		if run.State == runtime.Running {
			return errors.New("the container is running")
		}
		run.output.end()
		p := c.pods[run.Labels.Pod.UID]
		p.containers = slices.DeleteFunc(p.containers, func(other *container) bool { return other == run })
		delete(c.containers, id)
		c.noteRemoval(run.Labels.Pod)
		return nil
	}))
}

// Written is zero, as a container has no file system.
func (c client) Written(ctx context.Context, id string) (diskusage.Usage, error) {
	return diskusage.Usage{}, c.with(ctx, id, func(*container) error { return nil })
}

// ResolvePaths finds no symlink, as an image in memory has no files.
func (c client) ResolvePaths(_ context.Context, _ types.UID, _ runtime.Image, paths []string) (found []runtime.ImagePath, _ error) {
	for _, path := range paths {
		found = append(found, runtime.ImagePath{Path: path})
	}
	return found, nil
}

// CopyVolume fails, as an image in memory declares no volume.
func (c client) CopyVolume(_ context.Context, request runtime.VolumeRequest) error {
	return fmt.Errorf("volume %s: %w", request.Path, runtime.ErrNotFound)
}

// Resize only checks that the containers exist, as nothing here has limits.
func (c client) Resize(ctx context.Context, request runtime.ResizeRequest) error {
	for id := range request.Containers {
		if err := c.with(ctx, id, func(*container) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// RemoveCgroup finds none.
func (c client) RemoveCgroup(ctx context.Context, _ types.UID) error {
	return c.call(ctx, func() error { return nil })
}

// MemoryOfPods is zero, as a container has no memory of its own.
func (c client) MemoryOfPods(ctx context.Context) (int64, error) {
	return 0, c.call(ctx, func() error { return nil })
}

// MountImage gives an empty folder, as an image in memory has no files.
func (c client) MountImage(ctx context.Context, request runtime.ImageMountRequest) (string, error) {
	if _, err := request.Find(ctx); err != nil {
		return "", err
	}
	if err := os.MkdirAll(request.CopyTo, 0o755); err != nil {
		return "", fmt.Errorf("making the image's folder: %w", err)
	}
	return request.CopyTo, nil
}
