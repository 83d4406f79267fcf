// Package podcgroup keeps a cgroup for each pod, laid out as the kubelet's: ROOT/podUID for a Guaranteed pod,
// and ROOT/burstable/podUID or ROOT/besteffort/podUID for any other.
package podcgroup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// Tree is the cgroups of one back end.
type Tree struct {
	root       group
	rootLimits limits

	// weighing keeps two pods from each storing a sum that lacks the other.
	weighing    sync.Mutex
	rootLimited atomic.Bool
}

// New touches nothing. With systemd, the cgroups are its slices.
func New(cgroups runtime.Cgroups, systemd bool) *Tree {
	return &Tree{root: rootGroup(cgroups.Root, systemd), rootLimits: limitsOf(cgroups.Limits)}
}

// Parent is where a pod's containers go: a path, or the name of a slice.
func (t *Tree) Parent(pod runtime.PodCgroup) string {
	group := t.groupOf(pod.UID, pod.Class)
	if group.systemd {
		return group.slice()
	}
	return group.path()
}

func (t *Tree) classGroup(class v1.PodQOSClass) group {
	if class == v1.PodQOSGuaranteed {
		return t.root
	}
	return t.root.child(strings.ToLower(string(class)))
}

func (t *Tree) groupOf(uid types.UID, class v1.PodQOSClass) group {
	return t.classGroup(class).child("pod" + string(uid))
}

// LimitRoot applies the limits of all pods together, once.
func (t *Tree) LimitRoot(ctx context.Context) error {
	if t.rootLimits == (limits{}) || t.rootLimited.Load() {
		return nil
	}
	if err := t.root.apply(ctx, t.rootLimits); err != nil {
		return fmt.Errorf("reserving resources for the system: %w", err)
	}
	t.rootLimited.Store(true)
	return nil
}

// Set makes a pod's cgroup, or changes its limits.
func (t *Tree) Set(ctx context.Context, pod runtime.PodCgroup) error {
	return t.set(ctx, pod, limitsOf(pod.Resources).orUnlimited())
}

// Raise is Set, but lowers no limit: a container may still have a higher one.
func (t *Tree) Raise(ctx context.Context, pod runtime.PodCgroup) error {
	wanted := limitsOf(pod.Resources).orUnlimited()
	present, exists := t.groupOf(pod.UID, pod.Class).read()
	if !exists {
		return t.set(ctx, pod, wanted)
	}
	wanted.pids = 0
	wanted = wanted.atLeast(present)
	if wanted == present {
		return nil
	}
	return t.set(ctx, pod, wanted)
}

func (t *Tree) set(ctx context.Context, pod runtime.PodCgroup, wanted limits) error {
	if err := t.LimitRoot(ctx); err != nil {
		return err
	}
	// It comes first, so that systemd does not make it on its own, with the default weight.
	if class := t.classGroup(pod.Class); pod.Class != v1.PodQOSGuaranteed && !class.exists() {
		if err := class.apply(ctx, limits{weight: weightOf(minShares)}); err != nil {
			return fmt.Errorf("making the cgroup of the class %s: %w", pod.Class, err)
		}
	}
	if err := t.groupOf(pod.UID, pod.Class).apply(ctx, wanted); err != nil {
		return fmt.Errorf("setting up the pod's cgroup: %w", err)
	}
	return t.weigh(ctx, pod.Class)
}

// weigh gives the Burstable pods together the CPU weight of their sum. The BestEffort ones get the least.
func (t *Tree) weigh(ctx context.Context, class v1.PodQOSClass) error {
	if class == v1.PodQOSGuaranteed {
		return nil
	}
	t.weighing.Lock()
	defer t.weighing.Unlock()
	group, weight := t.classGroup(class), weightOf(minShares)
	if class == v1.PodQOSBurstable {
		weight = min(max(group.weightOfChildren(), weight), weightOf(maxShares))
	}
	if present, exists := group.read(); !exists || present.weight == weight {
		return nil
	}
	if err := group.change(ctx, limits{weight: weight}); err != nil {
		return fmt.Errorf("setting the CPU weight of the class %s: %w", class, err)
	}
	return nil
}

// Resize changes the containers between two changes of their pod, as on v1 no cgroup may have a higher quota than its parent.
// update is given each container's ID, and must use CheckMemory.
func (t *Tree) Resize(ctx context.Context, request runtime.ResizeRequest, update func(context.Context, string, runtime.Resources) error) error {
	if err := t.Raise(ctx, request.Cgroup); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(request.Containers)) {
		if err := update(ctx, id, request.Containers[id]); err != nil {
			return err
		}
	}
	// A pod also holds what its earlier runs have left in memory.
	used := t.groupOf(request.Cgroup.UID, request.Cgroup.Class).workingSet()
	if err := checkFits("the pod", used, request.Cgroup.Resources.MemoryBytes); err != nil {
		return err
	}
	return t.Set(ctx, request.Cgroup)
}

// CheckMemory fails for a limit below what a container uses, for which the kernel would kill it.
func CheckMemory(pid int, id string, limit int64) error {
	return checkFits("a container", cgroup.WorkingSetOf(pid, id), limit)
}

func checkFits(subject string, used, limit int64) error {
	if limit > 0 && used > limit {
		// Clients match on the kubelet's words. The amount in use would make each retry's message differ.
		return fmt.Errorf("%s would have a memory limit (%d) below current usage, so the limit waits until it uses less", subject, limit)
	}
	return nil
}

// Remove leaves a cgroup that still has a process.
func (t *Tree) Remove(ctx context.Context, uid types.UID) error {
	for _, class := range []v1.PodQOSClass{v1.PodQOSBestEffort, v1.PodQOSBurstable, v1.PodQOSGuaranteed} {
		group := t.groupOf(uid, class)
		if len(cgroup.Places(group.path())) == 0 {
			continue
		}
		if err := group.remove(ctx); err != nil {
			return fmt.Errorf("removing the pod's cgroup: %w", err)
		}
		if err := t.weigh(ctx, class); err != nil {
			return err
		}
	}
	return nil
}

// Dismantle removes the cgroups of the classes that have no pod.
func (t *Tree) Dismantle(ctx context.Context) error {
	for _, class := range []v1.PodQOSClass{v1.PodQOSBestEffort, v1.PodQOSBurstable} {
		if group := t.classGroup(class); cgroup.IsEmpty(group.path()) {
			if err := group.remove(ctx); err != nil {
				return fmt.Errorf("removing the cgroup of the class %s: %w", class, err)
			}
		}
	}
	return nil
}

// Memory is the working set of all pods together.
func (t *Tree) Memory() int64 { return t.root.workingSet() }
