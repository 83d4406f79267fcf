package containerd

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"berth/runtime"
)

// ociSpec starts from containerd's defaults and brings them to what a Kubernetes container gets.
func (r *Runtime) ociSpec(ctx context.Context, record *containers.Container, spec runtime.ContainerSpec, image *imageDetails) (*specs.Spec, error) {
	args := commandLine(spec, image)
	if len(args) == 0 {
		return nil, errors.New("neither the container nor its image has a command; set command")
	}
	user, err := r.resolveUser(ctx, spec.Labels.Pod.UID, image, image.config.User)
	if err != nil {
		return nil, err
	}
	s, err := oci.GenerateSpec(namespaces.WithNamespace(ctx, namespace), nil, record,
		oci.WithDefaultPathEnv, oci.WithEnv(image.config.Env), oci.WithEnv(spec.Env),
		oci.WithNewPrivileges, oci.WithoutRunMount, oci.WithoutMounts("/dev/shm"),
		oci.WithCgroup(path.Join(r.options.CgroupRoot, record.ID)))
	if err != nil {
		return nil, err
	}
	s.Process.Args, s.Process.User = args, user
	s.Process.Cwd = path.Join("/", image.config.WorkingDir)
	if spec.WorkingDir != "" {
		s.Process.Cwd = path.Join("/", spec.WorkingDir)
	}
	// Inherit containerd's limits, in place of the default of 1024 open files.
	s.Process.Rlimits = nil

	sandbox := r.sandboxDir(spec.Labels.Pod.UID)
	s.Linux.Namespaces = append(sandbox.namespaces(spec.Sandbox.Labels), specs.LinuxNamespace{Type: specs.MountNamespace}, specs.LinuxNamespace{Type: specs.PIDNamespace})
	s.Mounts = append(s.Mounts, specs.Mount{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "relatime", "ro"}})
	s.Mounts = append(s.Mounts, bindMounts(append([]runtime.Mount{{Source: sandbox.shm(), Target: "/dev/shm"}}, spec.Mounts...))...)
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

// bindMounts puts parents first, so that they do not hide what is mounted below them.
func bindMounts(mounts []runtime.Mount) []specs.Mount {
	var binds []specs.Mount
	for _, m := range mounts {
		access := "rw"
		if m.ReadOnly {
			access = "ro"
		}
		binds = append(binds, specs.Mount{Destination: m.Target, Type: "bind", Source: m.Source, Options: []string{"rbind", "rprivate", access}})
	}
	slices.SortStableFunc(binds, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	return binds
}
