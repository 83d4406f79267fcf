package containerd

import (
	"context"
	"fmt"
	"path"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
	"berth/runtime/internal/podcgroup"
)

// cgroupsPath is a container's cgroup as runc takes it.
func (r *Runtime) cgroupsPath(pod runtime.PodCgroup, id string) string {
	if r.options.SystemdCgroups {
		return r.cgroups.Parent(pod) + ":berth:" + cgroup.NameOf(id)
	}
	return path.Join(r.cgroups.Parent(pod), cgroup.NameOf(id))
}

// cgroupOf is a container's cgroup under the cgroupfs driver, or else "".
func cgroupOf(record containers.Container) string {
	if name := placementOf(record).CgroupsPath; path.IsAbs(name) {
		return name
	}
	return ""
}

func limit(s *specs.Spec, resources runtime.Resources) {
	s.Process.OOMScoreAdj = &resources.OOMScoreAdjust
	limits := linuxResources(resources)
	s.Linux.Resources.CPU, s.Linux.Resources.Memory = limits.CPU, limits.Memory
	// runc 1.1 does not tell systemd of a swap limit of zero, so a daemon-reload would lift it.
	if limits.Memory != nil && cgroup.Unified() {
		s.Annotations["org.systemd.property.MemorySwapMax"] = "uint64 0"
	}
	// As with the kubelet, a container does not go on with some of its processes killed.
	if cgroup.Unified() && cgroup.HasMemoryController() {
		s.Linux.Resources.Unified = map[string]string{cgroup.OOMGroupFile: "1"}
	}
}

func linuxResources(resources runtime.Resources) *specs.LinuxResources {
	limits := &specs.LinuxResources{CPU: &specs.LinuxCPU{}}
	if resources.CPUShares > 0 {
		limits.CPU.Shares = new(uint64(resources.CPUShares))
	}
	if resources.CPUQuota > 0 {
		limits.CPU.Quota = new(resources.CPUQuota.Microseconds())
		limits.CPU.Period = new(uint64(runtime.CPUPeriod.Microseconds()))
	}
	if resources.MemoryBytes > 0 {
		limits.Memory = &specs.LinuxMemory{Limit: &resources.MemoryBytes}
		if cgroup.LimitsSwap() {
			limits.Memory.Swap = &resources.MemoryBytes
		}
	}
	return limits
}

// Resize implements runtime.Runtime.
func (r *Runtime) Resize(ctx context.Context, request runtime.ResizeRequest) error {
	return classify(r.cgroups.Resize(ctx, request, r.resizeContainer))
}

func (r *Runtime) resizeContainer(ctx context.Context, id string, resources runtime.Resources) error {
	process, err := r.process(ctx, id, "")
	if err != nil {
		return fmt.Errorf("finding the container's process: %w", native(err))
	}
	if err := podcgroup.CheckMemory(int(process.Pid), id, resources.MemoryBytes); err != nil {
		return err
	}
	encoded, err := typeurl.MarshalAnyToProto(linuxResources(resources))
	if err != nil {
		return fmt.Errorf("encoding the limits: %w", err)
	}
	if _, err := r.client.TaskService().Update(ctx, &tasks.UpdateTaskRequest{ContainerID: id, Resources: encoded}); err != nil {
		return fmt.Errorf("changing the container's limits: %w", native(err))
	}
	return nil
}

// RemoveCgroup implements runtime.Runtime.
func (r *Runtime) RemoveCgroup(ctx context.Context, uid types.UID) error {
	return r.cgroups.Remove(ctx, uid)
}

// MemoryOfPods implements runtime.Runtime.
func (r *Runtime) MemoryOfPods(context.Context) (int64, error) { return r.cgroups.Memory(), nil }
