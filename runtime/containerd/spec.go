package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// ociSpec starts from containerd's defaults and brings them to what a Kubernetes container gets.
func (r *Runtime) ociSpec(ctx context.Context, record *containers.Container, spec runtime.ContainerSpec, image *imageDetails) (*specs.Spec, error) {
	args := commandLine(spec, image)
	if len(args) == 0 {
		return nil, errors.New("neither the container nor its image has a command; set command")
	}
	user, err := r.resolveUser(ctx, spec.Labels.Pod.UID, image, cmp.Or(spec.Security.User, image.config.User))
	if err != nil {
		return nil, err
	}
	if spec.Security.OnlyGroups {
		user.AdditionalGids = []uint32{user.GID}
	}
	for _, group := range spec.Security.Groups {
		if !slices.Contains(user.AdditionalGids, uint32(group)) {
			user.AdditionalGids = append(user.AdditionalGids, uint32(group))
		}
	}
	confinement, err := r.confinement(ctx, spec.Security)
	if err != nil {
		return nil, err
	}
	options := []oci.SpecOpts{
		oci.WithDefaultPathEnv, oci.WithoutRunMount, oci.WithoutMounts("/dev/shm"),
		oci.WithMounts([]specs.Mount{{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "relatime", "ro"}}}),
	}
	if spec.TTY {
		options = append(options, oci.WithTTY)
	}
	s, err := r.baseSpec(ctx, record, spec.Cgroup, slices.Concat(options, []oci.SpecOpts{oci.WithEnv(image.config.Env), oci.WithEnv(spec.Env)}, confinement)...)
	if err != nil {
		return nil, err
	}
	s.Process.Args, s.Process.User = args, user
	s.Process.Cwd = path.Join("/", image.config.WorkingDir)
	if spec.WorkingDir != "" {
		s.Process.Cwd = path.Join("/", spec.WorkingDir)
	}
	s.Annotations = map[string]string{shimGroup: cmp.Or(r.runningShim(ctx, spec.Labels.Pod.UID), record.ID)}
	limit(s, spec.Resources)

	pod := spec.Labels.Pod
	sandbox := r.sandboxDir(spec.Labels.Pod.UID)
	s.Linux.Namespaces = append(sandbox.joinable(pod), specs.LinuxNamespace{Type: specs.MountNamespace})
	if pod.PIDMode == runtime.PIDsOfContainer {
		target, err := sandbox.holdPIDsOf(spec.Target, spec.Labels.Name)
		if err != nil {
			return nil, err
		}
		s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.PIDNamespace, Path: target})
	}
	s.Process.SelinuxLabel, s.Linux.MountLabel, err = seLinuxLabels(pod, spec.Security)
	if err != nil {
		return nil, err
	}
	if cgroup.Unified() && !spec.Security.Privileged {
		s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	shm := runtime.Mount{Source: sandbox.shm(), Target: "/dev/shm"}
	if pod.HostIPC {
		shm.Source = "/dev/shm"
	}
	if pod.UserNamespace {
		if err := sandbox.joinUsers(s); err != nil {
			return nil, err
		}
		spec.Mounts, err = sandbox.mapMounts(record.ID, spec.Mounts)
		if err != nil {
			return nil, err
		}
	}
	bind(s, append([]runtime.Mount{shm}, spec.Mounts...))
	if pod.UserNamespace {
		repeatLockedFlags(s.Mounts)
	}
	addHooks(s, spec.CDI.Hooks)
	return s, addDevices(s, spec.Devices)
}

func (r *Runtime) baseSpec(ctx context.Context, record *containers.Container, pod runtime.PodCgroup, options ...oci.SpecOpts) (*specs.Spec, error) {
	s, err := oci.GenerateSpec(namespaces.WithNamespace(ctx, namespace), nil, record, options...)
	if err != nil {
		return nil, fmt.Errorf("generating the OCI spec: %w", err)
	}
	// Debian 12's crun refuses any later version, though it knows the fields.
	s.Version = "1.0.2"
	s.Process.Rlimits = r.rlimits(ctx)
	s.Linux.CgroupsPath = r.cgroupsPath(pod, record.ID)
	return s, nil
}

func commandLine(spec runtime.ContainerSpec, image *imageDetails) []string {
	switch {
	case len(spec.Command) > 0:
		return slices.Concat(spec.Command, spec.Args)
	case len(spec.Args) > 0:
		return slices.Concat(image.config.Entrypoint, spec.Args)
	}
	return slices.Concat(image.config.Entrypoint, image.config.Cmd)
}

// bind puts parents first, so that they do not hide what is mounted below them.
func bind(s *specs.Spec, mounts []runtime.Mount) {
	slices.SortStableFunc(mounts, func(a, b runtime.Mount) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
	for _, m := range mounts {
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		s.Mounts = append(s.Mounts, specs.Mount{
			Destination: m.Target,
			Type:        "bind",
			Source:      m.Source,
			Options:     []string{"rbind", cmp.Or(m.Propagation, "rprivate"), access},
		})
		// A mount can pass on no more than the root does.
		if m.Propagation != "" && s.Linux.RootfsPropagation != runtime.PropagateBothWays {
			s.Linux.RootfsPropagation = m.Propagation
		}
	}
}
