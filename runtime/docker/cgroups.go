package docker

import (
	"context"
	"fmt"

	"github.com/docker/docker/api/types/container"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
	"berth/runtime/internal/podcgroup"
)

// Resize implements runtime.Runtime.
func (r *Runtime) Resize(ctx context.Context, request runtime.ResizeRequest) error {
	daemon, err := r.daemon(ctx)
	if err != nil {
		return err
	}
	return classify(daemon.cgroups.Resize(ctx, request, r.resizeContainer))
}

func (r *Runtime) resizeContainer(ctx context.Context, id string, limits runtime.Resources) error {
	details, err := r.client().ContainerInspect(ctx, id)
	if err != nil {
		return fmt.Errorf("finding the container's process: %w", err)
	}
	if err := podcgroup.CheckMemory(details.State.Pid, details.ID, limits.MemoryBytes); err != nil {
		return err
	}
	if _, err := r.client().ContainerUpdate(ctx, id, container.UpdateConfig{Resources: resources(limits)}); err != nil {
		return fmt.Errorf("changing the container's limits: %w", err)
	}
	return nil
}

// RemoveCgroup implements runtime.Runtime.
func (r *Runtime) RemoveCgroup(ctx context.Context, uid types.UID) error {
	daemon, err := r.daemon(ctx)
	if err != nil {
		return err
	}
	if err := daemon.shutdown.removePod(uid); err != nil {
		return err
	}
	return daemon.cgroups.Remove(ctx, uid)
}

// MemoryOfPods implements runtime.Runtime.
func (r *Runtime) MemoryOfPods(ctx context.Context) (int64, error) {
	daemon, err := r.daemon(ctx)
	if err != nil {
		return 0, err
	}
	return daemon.cgroups.Memory(), nil
}
