package peers

import (
	"context"
	"fmt"
	"strconv"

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

const rotationsKey = "/berth/rotations"

// RecordRotations notes how many every server must have.
func (p *Peers) RecordRotations(ctx context.Context, count int) error {
	if p.etcd == nil {
		return nil
	}
	if _, err := p.etcd.Put(ctx, rotationsKey, strconv.Itoa(count)); err != nil {
		return fmt.Errorf("recording the rotation in etcd: %w", err)
	}
	return nil
}

// CheckRotations refuses an old copy of the keys, with which a server would accept what has been revoked.
func CheckRotations(ctx context.Context, kv clientv3.KV, count int, keysFolder string) error {
	response, err := kv.Get(ctx, rotationsKey)
	if err != nil {
		return fmt.Errorf("reading how often the keys were rotated: %w", err)
	}
	for _, stored := range response.Kvs {
		if recorded, _ := strconv.Atoi(string(stored.Value)); recorded > count {
			return fmt.Errorf("the cluster's keys have been rotated since %s was copied; copy it again from a server that runs", keysFolder)
		}
	}
	return nil
}
