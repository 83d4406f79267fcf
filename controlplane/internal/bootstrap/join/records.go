package join

import (
	"context"
	"encoding/json"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"berth/controlplane/internal/storage/etcd"
)

// records are values kept as JSON under a prefix in etcd.
type records[T any] struct {
	kv     clientv3.KV
	prefix string
}

// get returns revision 0 for a record that is missing.
func (r records[T]) get(ctx context.Context, name string) (value T, revision int64, err error) {
	response, err := r.kv.Get(ctx, r.prefix+name)
	if err != nil {
		return value, 0, fmt.Errorf("reading %s%s: %w", r.prefix, name, err)
	}
	if len(response.Kvs) == 0 {
		return value, 0, nil
	}
	err = json.Unmarshal(response.Kvs[0].Value, &value)
	if err != nil {
		return value, 0, fmt.Errorf("decoding %s%s: %w", r.prefix, name, err)
	}
	return value, response.Kvs[0].ModRevision, nil
}

func (r records[T]) list(ctx context.Context) ([]T, error) {
	response, err := r.kv.Get(ctx, r.prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", r.prefix, err)
	}
	values := make([]T, len(response.Kvs))
	for i, stored := range response.Kvs {
		if err := json.Unmarshal(stored.Value, &values[i]); err != nil {
			return nil, fmt.Errorf("decoding %s: %w", stored.Key, err)
		}
	}
	return values, nil
}

// put saves a record if it is still at the revision, and the conditions hold.
func (r records[T]) put(ctx context.Context, name string, value T, revision int64, conditions ...clientv3.Cmp) (saved bool, err error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return false, fmt.Errorf("encoding %s%s: %w", r.prefix, name, err)
	}
	key := r.prefix + name
	response, err := r.kv.Txn(ctx).If(append(conditions, etcd.WrittenAt(key, revision))...).Then(clientv3.OpPut(key, string(encoded))).Commit()
	if err != nil {
		return false, fmt.Errorf("writing %s: %w", key, err)
	}
	return response.Succeeded, nil
}

func (r records[T]) delete(ctx context.Context, name string) (found bool, err error) {
	response, err := r.kv.Delete(ctx, r.prefix+name)
	if err != nil {
		return false, fmt.Errorf("deleting %s%s: %w", r.prefix, name, err)
	}
	return response.Deleted > 0, nil
}
