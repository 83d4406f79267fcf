package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/api/catalog"
)

// untracked is a change that leaves the managed fields as they are. To work them out would double the cost of a node's report.
type untracked struct{ rest.UpdatedObjectInfo }

// UpdatedObject hides them from the library, which tracks nothing for an object that has none.
//
//nolint:wrapcheck // The library reads the error by its type.
func (u untracked) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	stored := old.(catalog.Object)
	managed := stored.GetManagedFields()
	stored.SetManagedFields(nil)
	next, err := u.UpdatedObjectInfo.UpdatedObject(ctx, old)
	stored.SetManagedFields(managed)
	if err != nil || len(managed) == 0 {
		return next, err
	}
	// An apply has to know the owners, and so has a write that sets them itself.
	if len(next.(catalog.Object).GetManagedFields()) > 0 {
		return u.UpdatedObjectInfo.UpdatedObject(ctx, old)
	}
	next.(catalog.Object).SetManagedFields(managed)
	return next, nil
}

// untrackedForNode returns the change as it is for any other caller.
func untrackedForNode(ctx context.Context, change rest.UpdatedObjectInfo) rest.UpdatedObjectInfo {
	if _, isNode := authn.NodeFrom(ctx); isNode {
		return untracked{change}
	}
	return change
}
