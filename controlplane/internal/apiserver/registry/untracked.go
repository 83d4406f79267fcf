package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/internal/api/kinds"
)

// untracked is a change that leaves the managed fields as they are. To work them out would double the cost of a node's report.
type untracked struct{ rest.UpdatedObjectInfo }

// UpdatedObject hides them from the library, which tracks nothing for an object that has none.
func (u untracked) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	stored := old.(kinds.Object)
	managed := stored.GetManagedFields()
	stored.SetManagedFields(nil)
	next, err := u.UpdatedObjectInfo.UpdatedObject(ctx, old)
	stored.SetManagedFields(managed)
	if err != nil || len(managed) == 0 {
		return next, err
	}
	// An apply has to know the owners, and so has a write that sets them itself.
	if len(next.(kinds.Object).GetManagedFields()) > 0 {
		return u.UpdatedObjectInfo.UpdatedObject(ctx, old)
	}
	next.(kinds.Object).SetManagedFields(managed)
	return next, nil
}

// asCallers is the change as it is made for this caller.
func (s *store) asCallers(ctx context.Context, change rest.UpdatedObjectInfo) rest.UpdatedObjectInfo {
	if s.isNode(ctx) {
		return untracked{change}
	}
	return change
}
