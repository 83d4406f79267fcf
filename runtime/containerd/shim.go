package containerd

import (
	"context"
	"encoding/json"

	"github.com/containerd/containerd/api/types/task"
	"k8s.io/apimachinery/pkg/types"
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
