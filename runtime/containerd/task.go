package containerd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"golang.org/x/sys/unix"

	"berth/internal/helper/logs"
	"berth/runtime"
)

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, id string) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil || record.Labels[labelStarted] != "" || record.Labels[labelExit] != "" {
		return classify(err)
	}
	started, err := r.startTask(ctx, record)
	// The shim reports what runc refuses only as text. Any other failure is the node's, and worth a retry.
	if err != nil && ctx.Err() == nil && strings.Contains(err.Error(), "OCI runtime") {
		if err := r.storeExit(ctx, id, runtime.FailedStart(native(err).Error(), time.Now())); err != nil {
			return err
		}
		return r.endTask(ctx, record)
	}
	if err != nil {
		return classify(err)
	}
	if err := r.setLabel(ctx, id, labelStarted, started.UTC().Format(time.RFC3339Nano)); err != nil {
		return err
	}
	if pod, _ := runtime.DecodePodLabels(record.Labels); pod.UserNamespace {
		return r.sandboxDir(pod.UID).unmap(id)
	}
	return nil
}

// noteMissedStart writes the label that an agent killed within Start has not. After a reboot, the run would pass for one that never began.
func (r *Runtime) noteMissedStart(ctx context.Context, record containers.Container) {
	if record.Labels[labelStarted] != "" || record.Labels[labelExit] != "" {
		return
	}
	// A hung shim must not hold up the list, and the next one tries again.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if process, _ := r.process(ctx, record.ID, ""); process.GetStatus() == task.Status_RUNNING {
		_ = r.setLabel(ctx, record.ID, labelStarted, record.CreatedAt.UTC().Format(time.RFC3339Nano))
	}
}

func (r *Runtime) startTask(ctx context.Context, record containers.Container) (time.Time, error) {
	process, err := r.process(ctx, record.ID, "")
	pid := process.GetPid()
	switch {
	case isNotFound(err):
		// A containerd that is killed while it creates a task comes back with an empty shim in that task's place.
		pid, err = r.createTask(ctx, record)
		if errdefs.IsAlreadyExists(native(err)) && r.deleteTask(ctx, record.ID) == nil {
			pid, err = r.createTask(ctx, record)
		}
	case err == nil && process.Status != task.Status_CREATED:
		return record.CreatedAt, nil
	}
	if err != nil {
		return time.Time{}, err
	}
	log := logOf(record)
	log.Pipes = logs.FindPipes(int(pid))
	r.options.Helper.Keep(log)
	started := time.Now()
	_, err = r.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: record.ID})
	if err != nil {
		return started, fmt.Errorf("starting the task: %w", native(err))
	}
	return started, nil
}

func (r *Runtime) createTask(ctx context.Context, record containers.Container) (pid uint32, err error) {
	snapshots := r.client.SnapshotService(snapshotter)
	mounts, err := snapshots.Prepare(ctx, record.SnapshotKey, record.Labels[labelLayers])
	if errdefs.IsAlreadyExists(err) {
		mounts, err = snapshots.Mounts(ctx, record.SnapshotKey)
	}
	if err != nil {
		return 0, fmt.Errorf("preparing the root file system: %w", err)
	}
	placed := placementOf(record)
	if placed.MountLabel != "" {
		mounts[0].Options = append(mounts[0].Options, fmt.Sprintf("context=%q", placed.MountLabel))
	}
	if placed.root() != 0 {
		if err := r.sandboxDir(podOf(record.ID)).mapLayers(record.ID, &mounts[0], placed.root()); err != nil {
			return 0, err
		}
	}
	log, stdin := logOf(record), record.Labels[labelStdin]
	stdout, stderr, done, err := r.prepareOutput(log)
	if err != nil {
		return 0, err
	}
	defer done()
	// The shim holds both ends of this pipe, so the container's input stays open.
	if stdin != "" {
		if err := unix.Mkfifo(stdin, 0o600); err != nil && !errors.Is(err, unix.EEXIST) {
			return 0, fmt.Errorf("making the pipe for the input: %w", err)
		}
	}
	created, err := r.client.TaskService().Create(ctx, &tasks.CreateTaskRequest{
		ContainerID: record.ID,
		Rootfs:      mount.ToProto(mounts),
		Stdin:       stdin,
		Stdout:      stdout,
		Stderr:      stderr,
		Terminal:    log.Terminal,
	})
	if err != nil {
		return 0, fmt.Errorf("creating the task: %w", native(err))
	}
	return created.GetPid(), nil
}

// twoNames spells one file in two ways: given one name, the shim closes the file when stdout ends, and loses the rest of stderr.
func twoNames(path string) (stdout, stderr string) { return path, "/." + path }

// Release implements runtime.Runtime. The shim ends with the last of its containers.
func (r *Runtime) Release(ctx context.Context, id string) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil {
		return ignoreNotFound(err)
	}
	container, err := r.inspectContainer(ctx, record)
	if err != nil || !container.Unreleased {
		return ignoreNotFound(err)
	}
	if err := r.storeExit(ctx, id, container.Exit); err != nil {
		return err
	}
	return r.endTask(ctx, record)
}

// endTask finishes the log after the shim has let go, as only then has all output reached the spool.
func (r *Runtime) endTask(ctx context.Context, record containers.Container) error {
	if err := r.deleteTask(ctx, record.ID); err != nil {
		return err
	}
	r.options.Helper.Finish(ctx, logOf(record))
	return nil
}

// deleteTask fails for a running task. The shim itself ends one that was never started.
func (r *Runtime) deleteTask(ctx context.Context, id string) error {
	_, err := r.client.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	if ignoreNotFound(err) == nil {
		return nil
	}
	// If containerd was killed while it started the task, the process may run although the shim holds that it never began.
	if process, _ := r.process(ctx, id, ""); process.GetStatus() == task.Status_CREATED {
		if err := r.killTask(ctx, id); err != nil {
			return err
		}
		_, err = r.client.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	}
	return ignoreNotFound(err)
}

// killTask returns when the task has exited.
func (r *Runtime) killTask(ctx context.Context, id string) error {
	if err := r.Signal(ctx, id, unix.SIGKILL); err != nil {
		return err
	}
	_, err := r.client.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: id})
	return ignoreNotFound(err)
}
