package containerd

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/mount"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/backoff"
)

// shimGroup is the annotation by which containers share a shim. Without it, a container's group is its ID.
const shimGroup = "io.containerd.runc.v2.group"

// runningShim returns the group of a running container of the pod, or "". A shim without one is about to exit, and must not be joined.
func (r *Runtime) runningShim(ctx context.Context, uid types.UID) string {
	// A container does as well with a shim of its own.
	records, _ := r.recordsOf(ctx, uid)
	for _, record := range records {
		if record.Labels[labelExit] != "" {
			continue
		}
		var spec struct{ Annotations map[string]string }
		if process, err := r.process(ctx, record.ID, ""); err != nil || process.Status != task.Status_RUNNING || json.Unmarshal(record.Spec.GetValue(), &spec) != nil {
			continue
		}
		if group := spec.Annotations[shimGroup]; group != "" {
			return group
		}
		return record.ID
	}
	return ""
}

const (
	// noRootFS is a path that cannot exist, so that a shim refuses the task before it runs anything.
	noRootFS = "/dev/null/no-root-file-system"
	// forgottenShimTimeout is more than the 5 s for which containerd cleans up after a call that was cut off.
	forgottenShimTimeout = 8 * time.Second
)

// endForgottenShim is for a container that has no task. If the call that created its task was cut off, containerd
// may have dropped a shim that still holds the task, and so never exits. A new task finds that shim by its socket,
// and when the task is refused, containerd deletes the old one and ends the shim, unless other containers share it.
func (r *Runtime) endForgottenShim(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, forgottenShimTimeout)
	defer cancel()
	request := &tasks.CreateTaskRequest{ContainerID: id, Rootfs: mount.ToProto([]mount.Mount{{Type: "bind", Source: noRootFS, Options: []string{"bind"}}})}
	// Any other refusal is containerd's, which may still be at the call that was cut off. An idle shim must not keep a pod from going.
	retry := backoff.Policy{Start: 10 * time.Millisecond, Max: time.Second}
	for failures := 0; backoff.Wait(ctx, retry.Delay(failures)) == nil; failures++ {
		_, err := r.client.TaskService().Create(ctx, request)
		if isNotFound(err) || err != nil && strings.Contains(err.Error(), noRootFS) {
			return
		}
		_ = r.deleteTask(ctx, id)
	}
}
