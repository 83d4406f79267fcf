package peers

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"berth/controlplane/internal/storage/etcd"
)

const authorityKey = "/berth/ca"

// CheckAuthority ties an etcd to the CA of its first server. No node would trust a server with another.
func CheckAuthority(ctx context.Context, kv clientv3.KV, caHash, keysFolder string) error {
	// A full etcd refuses this even where it would write nothing.
	if _, err := kv.Txn(ctx).If(etcd.WrittenAt(authorityKey, 0)).Then(clientv3.OpPut(authorityKey, caHash)).Commit(); err != nil && !etcd.IsNoSpace(err) {
		return fmt.Errorf("recording etcd's CA: %w", err)
	}
	response, err := kv.Get(ctx, authorityKey)
	if err != nil {
		return fmt.Errorf("reading etcd's CA: %w", err)
	}
	if len(response.Kvs) == 0 || string(response.Kvs[0].Value) == caHash {
		return nil
	}
	return fmt.Errorf("this etcd belongs to a cluster with another CA; replace %s with a copy of that cluster's keys, "+
		"or if those are lost for good, run etcdctl del %s and join every node again", keysFolder, authorityKey)
}
