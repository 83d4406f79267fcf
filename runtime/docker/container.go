package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
	"berth/runtime/internal/inherited"
)

// containerName is the same for the same run, so that Docker itself refuses to create one twice.
func containerName(labels runtime.ContainerLabels) string {
	return fmt.Sprintf("berth_%s_%s_%s_%s_%d", labels.Name, labels.Pod.Name, labels.Pod.Namespace, labels.Pod.UID, labels.Attempt)
}

// Create implements runtime.Runtime.
func (r *Runtime) Create(ctx context.Context, spec runtime.ContainerSpec) (string, error) {
	// This call comes first, as the client knows the daemon's version only after one.
	daemon, err := r.daemon(ctx)
	if err != nil {
		return "", err
	}
	spec, deviceRequests, err := daemon.withCDI(spec)
	if err != nil {
		return "", err
	}
	// It leaves out the image's groups exactly if it is given a group.
	if spec.Security.OnlyGroups && !strings.Contains(cmp.Or(spec.Security.User, spec.Image.User), ":") {
		return "", errors.New("on Docker, supplementalGroupsPolicy: Strict needs runAsGroup; set it")
	}
	labels, err := spec.Labels.Encode()
	if err != nil {
		return "", err
	}
	labels[labelLogLink] = spec.Log.Path
	config := &container.Config{
		Image:      spec.Image.Handle,
		Entrypoint: spec.Command,
		Cmd:        spec.Args,
		Env:        spec.Env,
		Labels:     labels,
		User:       spec.Security.User,
		OpenStdin:  spec.Stdin,
		StdinOnce:  spec.Stdin && spec.StdinOnce,
		Tty:        spec.TTY,
		// Kubernetes ignores an image's health check.
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		// These two apply when the daemon itself shuts down.
		StopSignal:  strconv.Itoa(int(spec.Labels.Stop.Signal)),
		StopTimeout: new(int(spec.Labels.Stop.GracePeriod / time.Second)),
	}
	if len(spec.Command) == 0 {
		config.Entrypoint = nil
	}
	if spec.WorkingDir != "" {
		config.WorkingDir = path.Join("/", spec.WorkingDir)
	}
	labelOptions, err := daemon.labelOptions(spec.Security.SELinux)
	if err != nil {
		return "", err
	}
	if err := daemon.cgroups.Raise(ctx, spec.Cgroup); err != nil {
		return "", err
	}
	host := hostConfig(spec, r.client().ClientVersion())
	host.Ulimits = r.ulimits(ctx, spec.Sandbox.ID)
	host.CgroupParent = daemon.cgroups.Parent(spec.Cgroup)
	host.SecurityOpt = append(host.SecurityOpt, labelOptions...)
	host.DeviceRequests = deviceRequests
	if err := addDevices(host, spec.Devices); err != nil {
		return "", err
	}
	created, err := r.client().ContainerCreate(ctx, config, host, nil, nil, containerName(spec.Labels))
	return created.ID, classify(err)
}

// ulimits goes by the sandbox, which has what the daemon gives a container. The daemon's own default-ulimits stand.
func (r *Runtime) ulimits(ctx context.Context, sandboxID string) []*container.Ulimit {
	const openFiles = "nofile"
	sandbox, err := r.client().ContainerInspect(ctx, sandboxID)
	if err != nil || slices.ContainsFunc(sandbox.HostConfig.Ulimits, func(limit *container.Ulimit) bool { return limit.Name == openFiles }) {
		return nil
	}
	soft, hard, found := inherited.OpenFiles(sandbox.State.Pid)
	if !found {
		return nil
	}
	return []*container.Ulimit{{Name: openFiles, Soft: int64(soft), Hard: int64(hard)}}
}

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, id string) error {
	details, err := r.client().ContainerInspect(ctx, id)
	// Docker would run an exited container again.
	if err != nil || describeContainer(details, runtime.ContainerLabels{}).State != runtime.Created {
		return classify(err)
	}
	daemon, err := r.daemon(ctx)
	if err != nil {
		return err
	}
	pod, _ := runtime.DecodePodLabels(details.Config.Labels)
	if err := errors.Join(daemon.linkLog(pod.UID, details), daemon.shutdown.add(ctx, pod.UID, details.ID)); err != nil {
		return err
	}
	err = r.start(ctx, id)
	if err != nil {
		if state, _ := r.state(ctx, id); state == runtime.Exited {
			return nil
		}
	} else if cgroup.Unified() {
		r.killTogether(ctx, id)
	}
	return classify(err)
}

// killTogether sets what Docker has no option for. A container that has exited already needs none.
func (r *Runtime) killTogether(ctx context.Context, id string) {
	if details, err := r.client().ContainerInspect(ctx, id); err == nil && details.State.Running {
		_ = cgroup.KillTogether(details.State.Pid, details.ID)
	}
}

func (r *Runtime) state(ctx context.Context, id string) (runtime.State, error) {
	details, err := r.client().ContainerInspect(ctx, id)
	if err != nil {
		return "", fmt.Errorf("inspecting the container: %w", err)
	}
	return describeContainer(details, runtime.ContainerLabels{}).State, nil
}

// Signal implements runtime.Runtime.
func (r *Runtime) Signal(ctx context.Context, id string, signal syscall.Signal) error {
	err := r.client().ContainerKill(ctx, id, strconv.Itoa(int(signal)))
	if err != nil {
		if state, inspectErr := r.state(ctx, id); inspectErr == nil && state != runtime.Running {
			return nil
		}
	}
	return ignoreNotFound(err)
}

// Release implements runtime.Runtime. Docker releases a container itself when it exits.
func (r *Runtime) Release(context.Context, string) error { return nil }

// Remove implements runtime.Runtime. The volumes that go with it are those that Docker made for the image's VOLUME folders.
func (r *Runtime) Remove(ctx context.Context, id string) error {
	if err := ignoreNotFound(r.client().ContainerRemove(ctx, id, container.RemoveOptions{RemoveVolumes: true})); err != nil {
		return err
	}
	daemon, err := r.daemon(ctx)
	if err != nil {
		return err
	}
	return daemon.shutdown.removeContainer(id)
}
