// Package gc removes what nothing uses: dead containers, sandboxes, addresses, pod folders and images.
//
// It decides what is garbage, not when to collect. Each call for a pod comes from the goroutine
// that owns the pod, so collecting never races with starting.
package gc

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume"
	"berth/internal/statefile"
	"berth/runtime"
)

// Network is the part of the pod network that collecting needs.
type Network interface {
	Detach(ctx context.Context, uid types.UID, sandboxID, netNS string) error
	Pods() ([]types.UID, error)
}

// Collector collects for one agent.
type Collector struct {
	Runtime runtime.Runtime
	Network Network
	Layout  volume.Layout
	Images  ImagePolicy
	Log     *slog.Logger
}

// garbage picks all dead runs but each container's last, and those last runs that still hold resources.
func garbage(pod runtime.Pod) (remove, release []runtime.Container) {
	lastDead := map[string]int32{}
	for _, c := range pod.Containers {
		if c.State == runtime.Exited {
			lastDead[c.Labels.Name] = max(lastDead[c.Labels.Name], c.Labels.Attempt)
		}
	}
	for _, c := range pod.Containers {
		switch {
		case c.State != runtime.Running && c.Labels.Attempt < lastDead[c.Labels.Name]:
			remove = append(remove, c)
		case c.Unreleased:
			release = append(release, c)
		}
	}
	return remove, release
}

// HasGarbage reports whether Prune has work to do.
func (c *Collector) HasGarbage(pod runtime.Pod) bool {
	remove, release := garbage(pod)
	return len(remove)+len(release) > 0
}

// Prune removes a pod's dead containers, except the last run of each.
func (c *Collector) Prune(ctx context.Context, pod runtime.Pod) error {
	remove, release := garbage(pod)
	var errs []error
	for _, dead := range release {
		errs = append(errs, c.Runtime.Release(ctx, dead.ID))
	}
	for _, dead := range remove {
		// The files go first, as only the container leads to them.
		err := c.Layout.Of(dead.Labels.Pod.UID).RemoveRun(dead.Labels.Name, dead.Labels.Attempt)
		if err == nil {
			err = c.Runtime.Remove(ctx, dead.ID)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// RemoveSandbox frees the address, host ports, namespaces and cgroup of a pod in which nothing runs.
func (c *Collector) RemoveSandbox(ctx context.Context, uid types.UID, pod runtime.Pod) error {
	if err := c.detachAndRemoveSandbox(ctx, uid, pod); err != nil {
		return err
	}
	// Until then, it may be the cgroup that tells why a container has exited.
	for _, dead := range pod.Containers {
		if !dead.Unreleased {
			continue
		}
		if err := c.Runtime.Release(ctx, dead.ID); err != nil {
			return err
		}
	}
	return c.Runtime.RemoveCgroup(ctx, uid)
}

func (c *Collector) detachAndRemoveSandbox(ctx context.Context, uid types.UID, pod runtime.Pod) error {
	if pod.AnyRunning() {
		return errors.New("a container is still running")
	}
	var sandbox runtime.Sandbox
	if pod.Sandbox != nil {
		sandbox = *pod.Sandbox
	}
	if err := c.Network.Detach(ctx, uid, sandbox.ID, sandbox.NetNS); err != nil {
		return err
	}
	return c.Runtime.RemoveSandbox(ctx, uid)
}

func (c *Collector) removeFromRuntime(ctx context.Context, uid types.UID, pod runtime.Pod) error {
	var removals errgroup.Group
	removals.Go(func() error { return c.detachAndRemoveSandbox(ctx, uid, pod) })
	for _, dead := range pod.Containers {
		removals.Go(func() error { return c.Runtime.Remove(ctx, dead.ID) })
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	return c.Runtime.RemoveCgroup(ctx, uid)
}

// Reclaim is RemovePod for an evicted pod. It keeps the state file, which is then all that stops the pod from running again.
func (c *Collector) Reclaim(ctx context.Context, uid types.UID, pod runtime.Pod, keepVolumes bool) error {
	if err := c.removeFromRuntime(ctx, uid, pod); err != nil {
		return err
	}
	if err := c.Layout.Of(uid).Empty(keepVolumes); err != nil {
		c.Log.Warn("some of an evicted pod's files stay for now", "uid", uid, "error", err)
	}
	return nil
}

// RemovePod removes all of a pod in which nothing runs. What cannot be removed from its folder, such as a mount, stays with a warning.
func (c *Collector) RemovePod(ctx context.Context, uid types.UID, pod runtime.Pod) error {
	if err := c.removeFromRuntime(ctx, uid, pod); err != nil {
		return err
	}
	if err := c.Layout.Of(uid).Remove(); err != nil {
		// Traces lists it again. It must not hold up the pod's successor.
		c.Log.Warn("a removed pod's folder stays for now", "uid", uid, "error", err)
		return statefile.Remove(c.Layout.Of(uid).StatePath())
	}
	return nil
}

// Traces lists the pods that have a folder or an address, whether or not the runtime knows them.
func (c *Collector) Traces() ([]types.UID, error) {
	folders, folderErr := c.Layout.Pods()
	attached, networkErr := c.Network.Pods()
	return append(folders, attached...), errors.Join(folderErr, networkErr)
}
