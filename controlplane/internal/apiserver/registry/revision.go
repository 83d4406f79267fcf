package registry

import (
	"context"
	"fmt"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NewestRevision is that of the last write to any of a namespace's objects, or 0 if it has none.
// It asks etcd, as a cache that must first catch up can take a tenth of a second.
func (d Direct) NewestRevision(ctx context.Context, resource schema.GroupResource, namespace string) (uint64, error) {
	prefix := path.Join(keyPrefix, d.registry.builtin(resource).resource.StoragePath()) + "/" + namespace + "/"
	newest, err := d.registry.config.Etcd.KV.Get(ctx, prefix, append(clientv3.WithLastRev(), clientv3.WithKeysOnly())...)
	if err != nil {
		return 0, fmt.Errorf("reading the revision of %s: %w", resource, err)
	}
	if len(newest.Kvs) == 0 {
		return 0, nil
	}
	return uint64(newest.Kvs[0].ModRevision), nil
}
