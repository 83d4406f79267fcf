package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/volume/safefs"
	"berth/runtime"
	"berth/runtime/internal/pause"
)

// A process namespace ends with its first process, so a pod with shareProcessNamespace needs one that stays.
// It is a container, as the pod's other processes can look at its files through /proc.

func pidHolderID(uid types.UID) string { return string(uid) + ".pid1" }

func (r *Runtime) startPIDHolder(ctx context.Context, sandbox runtime.SandboxSpec, labels map[string]string, rootID uint32) error {
	uid := sandbox.Labels.UID
	dir := r.sandboxDir(uid)
	root := dir.path("holder")
	if err := makeHolderRoot(root, rootID); err != nil {
		return err
	}
	record := containers.Container{ID: pidHolderID(uid), Labels: labels}
	spec, err := r.baseSpec(ctx, &record, sandbox.Cgroup, oci.WithRootFSPath("rootfs"), oci.WithRootFSReadonly(), oci.WithProcessArgs("/pause"), oci.WithCapabilities(nil))
	if err != nil {
		return err
	}
	spec.Process.User = specs.User{UID: 65535, GID: 65535}
	if sandbox.Labels.UserNamespace {
		if err := dir.joinUsers(spec); err != nil {
			return err
		}
	}
	if err := r.store(ctx, record, spec); err != nil {
		return err
	}
	// The shim binds it where the root of a user namespace can reach it.
	rootFS := mount.ToProto([]mount.Mount{{Type: "bind", Source: root, Options: []string{"bind"}}})
	if _, err := r.client.TaskService().Create(ctx, &tasks.CreateTaskRequest{ContainerID: record.ID, Rootfs: rootFS}); err != nil {
		return fmt.Errorf("creating the PID namespace's task: %w", native(err))
	}
	started, err := r.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: record.ID})
	if err != nil {
		return fmt.Errorf("starting the PID namespace's task: %w", native(err))
	}
	return holdNamespace(fmt.Sprint(started.Pid), dir.path("pid"))
}

// holdPIDsOf gives a container the path of its target's process namespace, or "" without a target.
// The path in /proc could be another process's by the time that the container starts.
func (d sandboxDir) holdPIDsOf(target *runtime.Container, container string) (string, error) {
	if target == nil {
		return "", nil
	}
	path := d.path("pid." + container)
	if err := safefs.Unmount(path); err != nil {
		return "", err
	}
	if err := holdNamespace(fmt.Sprint(target.PID), path); err != nil {
		return "", err
	}
	if !cgroup.Names(target.PID, target.ID) {
		return "", errors.Join(fmt.Errorf("container %s has exited", target.Labels.Name), safefs.Unmount(path))
	}
	return path, nil
}

// makeHolderRoot mounts a file system of its own, as /run often forbids running programs.
func makeHolderRoot(root string, owner uint32) error {
	program, err := pause.Executable(goruntime.GOARCH)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return fmt.Errorf("making the pause program's folder: %w", err)
	}
	if err := unix.Mount("holder", root, "tmpfs", 0, fmt.Sprintf("mode=755,size=64k,uid=%d,gid=%[1]d", owner)); err != nil {
		return fmt.Errorf("mounting the pause program's folder: %w", err)
	}
	path := filepath.Join(root, "pause")
	if err := os.WriteFile(path, program, 0o555); err != nil {
		return fmt.Errorf("writing the pause program: %w", err)
	}
	if err := os.Chmod(path, 0o555); err != nil {
		return fmt.Errorf("writing the pause program: %w", err)
	}
	return nil
}

// checkPIDHolder marks a sandbox whose holder has died as not ready.
func (r *Runtime) checkPIDHolder(ctx context.Context, sandbox *runtime.Sandbox) error {
	if sandbox == nil || sandbox.Labels.PIDMode != runtime.PIDsOfPod {
		return nil
	}
	process, err := r.process(ctx, pidHolderID(sandbox.Labels.UID), "")
	if isNotFound(err) || err == nil && process.Status == task.Status_STOPPED {
		sandbox.Ready = false
		return nil
	}
	return err
}

func (r *Runtime) removePIDHolder(ctx context.Context, uid types.UID) error {
	id := pidHolderID(uid)
	if _, err := r.client.ContainerService().Get(ctx, id); err != nil {
		return ignoreNotFound(err)
	}
	if _, err := r.process(ctx, id, ""); isNotFound(err) {
		r.endForgottenShim(ctx, id)
	}
	if err := r.killTask(ctx, id); err != nil {
		return err
	}
	if err := r.deleteTask(ctx, id); err != nil {
		return err
	}
	return r.deleteRecord(ctx, id)
}
