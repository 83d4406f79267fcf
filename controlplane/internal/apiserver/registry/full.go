package registry

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/kinds"
)

// smallGrowth is what an update may add to a full store. It covers a status, a finalizer or a change of replicas.
const smallGrowth = 16 << 10

// sized is every API type.
type sized interface{ Size() int }

// requireRoom keeps new data out of a full store. Deletes do not come this way, and heartbeats pass,
// so that no node is lost and the controllers go on deleting. On a create, old is nil.
func (r *Registry) requireRoom(kind kinds.Kind, object, old runtime.Object) error {
	if !r.config.Etcd.Full() {
		return nil
	}
	growth := object.(sized).Size()
	if old != nil {
		growth -= old.(sized).Size()
	}
	if growth <= smallGrowth && (old != nil || kind.Name == "Lease") {
		return nil
	}
	// As for a ResourceQuota, it is a refusal that leaves no doubt about the write.
	return apierrors.NewForbidden(kind.Resource.GroupResource(), object.(kinds.Object).GetName(), etcd.ErrFull)
}
