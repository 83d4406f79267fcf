package etcd

import (
	"context"
	"encoding/json"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Records are values kept as JSON under a prefix in etcd.
type Records[T any] struct {
	KV     clientv3.KV
	Prefix string
}

// Get returns revision 0 for a record that is missing.
func (r Records[T]) Get(ctx context.Context, name string) (value T, revision int64, err error) {
	response, err := r.KV.Get(ctx, r.Prefix+name)
	if err != nil {
		return value, 0, fmt.Errorf("reading %s%s: %w", r.Prefix, name, err)
	}
	if len(response.Kvs) == 0 {
		return value, 0, nil
	}
	err = json.Unmarshal(response.Kvs[0].Value, &value)
	if err != nil {
		return value, 0, fmt.Errorf("decoding %s%s: %w", r.Prefix, name, err)
	}
	return value, response.Kvs[0].ModRevision, nil
}

// List is in the order of the names.
func (r Records[T]) List(ctx context.Context) ([]T, error) {
	response, err := r.KV.Get(ctx, r.Prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", r.Prefix, err)
	}
	values := make([]T, len(response.Kvs))
	for i, stored := range response.Kvs {
		if err := json.Unmarshal(stored.Value, &values[i]); err != nil {
			return nil, fmt.Errorf("decoding %s: %w", stored.Key, err)
		}
	}
	return values, nil
}

// Put saves a record if it is still at the revision, and the conditions hold.
func (r Records[T]) Put(ctx context.Context, name string, value T, revision int64, conditions ...clientv3.Cmp) (saved bool, err error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return false, fmt.Errorf("encoding %s%s: %w", r.Prefix, name, err)
	}
	key := r.Prefix + name
	response, err := r.KV.Txn(ctx).If(append(conditions, WrittenAt(key, revision))...).Then(clientv3.OpPut(key, string(encoded))).Commit()
	if err != nil {
		return false, fmt.Errorf("writing %s: %w", key, err)
	}
	return response.Succeeded, nil
}

// Delete is no error for a record that is missing.
func (r Records[T]) Delete(ctx context.Context, name string) (found bool, err error) {
	response, err := r.KV.Delete(ctx, r.Prefix+name)
	if err != nil {
		return false, fmt.Errorf("deleting %s%s: %w", r.Prefix, name, err)
	}
	return response.Deleted > 0, nil
}
