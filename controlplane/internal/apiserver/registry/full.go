package registry

import (
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
)

// smallGrowth is what an update may add to a full store. It covers a status, a finalizer or a change of replicas.
const smallGrowth = 16 << 10

// sizeOf returns about how many bytes an object takes in the store.
func sizeOf(object runtime.Object) int {
	if message, isProtobuf := object.(protobufMessage); isProtobuf {
		return message.Size()
	}
	// The write itself reports an object that does not encode.
	encoded, _ := json.Marshal(object)
	return len(encoded)
}

// requireSpace keeps new data out of a full store. Deletes do not come this way, and heartbeats pass,
// so that no node is lost and the controllers go on deleting. On a create, old is nil.
func (r *Registry) requireSpace(resource *catalog.Resource, object, old runtime.Object) error {
	if !r.config.Etcd.Full() {
		return nil
	}
	growth := sizeOf(object)
	if old != nil {
		growth -= sizeOf(old)
	}
	if growth <= smallGrowth && (old != nil || resource.Heartbeat) {
		return nil
	}
	// As for a ResourceQuota, it is a definite refusal.
	return apierrors.NewForbidden(resource.GroupResource(), object.(catalog.Object).GetName(), etcd.ErrFull)
}
