package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/node"
	"berth/runtime"
	"berth/runtime/internal/pause"
)

// sandboxImage is made on the node. Its tag changes when the program does.
const sandboxImage = "berth.invalid/sandbox:1"

func sandboxName(uid types.UID) string { return "berth_sandbox_" + string(uid) }

// CreateSandbox implements runtime.Runtime. Docker can share namespaces only between containers, so it is one.
func (r *Runtime) CreateSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	labels, err := spec.Labels.Encode()
	if err != nil {
		return runtime.Sandbox{}, err
	}
	daemon, err := r.daemon(ctx)
	if err != nil {
		return runtime.Sandbox{}, err
	}
	if err := daemon.check(spec.Labels); err != nil {
		return runtime.Sandbox{}, err
	}
	labelOptions, err := daemon.labelOptions(spec.SELinux)
	if err != nil {
		return runtime.Sandbox{}, err
	}
	if err := daemon.cgroups.Set(ctx, spec.Cgroup); err != nil {
		return runtime.Sandbox{}, err
	}
	config := &container.Config{
		Image:      sandboxImage,
		Entrypoint: []string{"/pause"},
		User:       "65535:65535",
		Labels:     labels,
		StopSignal: "SIGKILL",
		// CNI sets up the network. This spares Docker's own set-up, which runs a second dockerd as a hook.
		NetworkDisabled: true,
		Hostname:        spec.Hostname,
	}
	host := &container.HostConfig{
		NetworkMode:    "none",
		IpcMode:        container.IPCModeShareable,
		LogConfig:      container.LogConfig{Type: "none"},
		ReadonlyRootfs: true,
		CapDrop:        []string{"ALL"},
		Sysctls:        spec.Sysctls,
		// Killing it would free nothing and restart the whole pod, so it goes after even a Guaranteed container.
		OomScoreAdj: max(-998, node.FindPowers().MinOOMScoreAdjust),
		// Loading a filter takes time, and the program makes two system calls.
		SecurityOpt: append(labelOptions, "no-new-privileges", "seccomp=unconfined"),
		Resources:   container.Resources{CgroupParent: daemon.cgroups.Parent(spec.Cgroup)},
	}
	created, err := r.client().ContainerCreate(ctx, config, host, nil, nil, sandboxName(spec.Labels.UID))
	if errdefs.IsNotFound(err) {
		err = r.importSandboxImage(ctx)
		if err == nil {
			created, err = r.client().ContainerCreate(ctx, config, host, nil, nil, sandboxName(spec.Labels.UID))
		}
	}
	if err == nil {
		err = daemon.shutdown.add(ctx, spec.Labels.UID, created.ID)
	}
	if err == nil {
		err = r.start(ctx, created.ID)
	}
	if err != nil {
		return runtime.Sandbox{}, classify(err)
	}
	details, err := r.client().ContainerInspect(ctx, created.ID)
	if err != nil {
		return runtime.Sandbox{}, classify(err)
	}
	return describeSandbox(details), nil
}

func describeSandbox(details container.InspectResponse) runtime.Sandbox {
	sandbox := runtime.Sandbox{ID: details.ID, Ready: details.State.Running}
	sandbox.Labels, _ = runtime.DecodePodLabels(details.Config.Labels)
	if sandbox.Ready && !sandbox.Labels.HostNetwork {
		sandbox.NetNS = fmt.Sprintf("/proc/%d/ns/net", details.State.Pid)
	}
	return sandbox
}

func (r *Runtime) importSandboxImage(ctx context.Context) error {
	r.importing.Lock()
	defer r.importing.Unlock()
	_, err := r.client().ImageInspect(ctx, sandboxImage)
	if err == nil {
		return nil
	}
	if !errdefs.IsNotFound(err) {
		return fmt.Errorf("looking for the sandbox's image: %w", err)
	}
	program, err := pause.Executable(goruntime.GOARCH)
	if err != nil {
		return err
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	err = archive.WriteHeader(&tar.Header{Name: "pause", Mode: 0o555, Size: int64(len(program))})
	_, writeErr := archive.Write(program)
	if err := errors.Join(err, writeErr, archive.Close()); err != nil {
		return err
	}
	progress, err := r.client().ImageImport(ctx, image.ImportSource{Source: &layer, SourceName: "-"}, sandboxImage, image.ImportOptions{})
	if err != nil {
		return fmt.Errorf("importing the sandbox's image: %w", err)
	}
	return readMessages(progress, func(message) {})
}

// RemoveSandbox implements runtime.Runtime.
func (r *Runtime) RemoveSandbox(ctx context.Context, uid types.UID) error {
	if err := r.Remove(ctx, volumeSourceName(uid)); err != nil {
		return err
	}
	return ignoreNotFound(r.client().ContainerRemove(ctx, sandboxName(uid), container.RemoveOptions{Force: true}))
}

// Dismantle implements runtime.Runtime.
func (r *Runtime) Dismantle(ctx context.Context) error {
	daemon, err := r.daemon(ctx)
	if err != nil {
		return err
	}
	if err := daemon.cgroups.Dismantle(ctx); err != nil {
		return err
	}
	_, err = r.client().ImageRemove(ctx, sandboxImage, image.RemoveOptions{PruneChildren: true})
	if errdefs.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}
