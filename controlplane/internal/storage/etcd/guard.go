package etcd

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

var errGuardFailed = errors.New("a key that the write depends on has changed")

type guardKey struct{}

// Guard makes the write of one object depend on other keys, in the same transaction.
type Guard struct {
	// Repeated means that an earlier attempt went by a key that had changed.
	Repeated bool

	unchanged map[string]int64
	touched   map[string]bool
	// written is the revision of the write, once it has landed.
	written int64
	finally []func(written int64)
}

// Guarded runs a write again and again until the keys that it put under guard held still.
func Guarded(ctx context.Context, write func(context.Context) error) error {
	for repeated := false; ; repeated = true {
		guard := &Guard{Repeated: repeated, unchanged: map[string]int64{}, touched: map[string]bool{}}
		if err := guard.attempt(ctx, write); !errors.Is(err, errGuardFailed) {
			return err
		}
	}
}

func (g *Guard) attempt(ctx context.Context, write func(context.Context) error) error {
	defer func() {
		for _, call := range g.finally {
			call(g.written)
		}
	}()
	return write(context.WithValue(ctx, guardKey{}, g))
}

// Finally has a function called at the end of this attempt, with the revision of the write, or with 0 if none is known to have landed.
func (g *Guard) Finally(call func(written int64)) { g.finally = append(g.finally, call) }

// GuardOf returns the guard of a write inside Guarded, or nil.
func GuardOf(ctx context.Context) *Guard {
	guard, _ := ctx.Value(guardKey{}).(*Guard)
	return guard
}

// Unchanged requires that a key was last written at the revision.
func (g *Guard) Unchanged(key string, revision int64) { g.unchanged[key] = revision }

// Exclusive requires that no other write with a guard of that name lands between now and this one.
// It returns the revision of the last such write.
func (g *Guard) Exclusive(ctx context.Context, client *Client, name string) (int64, error) {
	key := "/berth/exclusive/" + name
	response, err := client.KV.Get(ctx, key)
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", key, err)
	}
	g.unchanged[key] = 0
	g.touched[key] = true
	for _, stored := range response.Kvs {
		g.unchanged[key] = stored.ModRevision
	}
	return g.unchanged[key], nil
}

// guardedWriter adds the context's guard and term to the API server library's writes.
type guardedWriter struct {
	kubernetes.Interface
	kv clientv3.KV
}

func (w guardedWriter) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, options kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	var guards []clientv3.Cmp
	writes := []clientv3.Op{clientv3.OpPut(key, string(value), clientv3.WithLease(options.LeaseID))}
	if guard := GuardOf(ctx); guard != nil {
		for key, revision := range guard.unchanged {
			guards = append(guards, WrittenAt(key, revision))
		}
		for key := range guard.touched {
			writes = append(writes, clientv3.OpPut(key, ""))
		}
	}
	if len(guards) == 0 && fenceOf(ctx) == nil {
		return w.Interface.OptimisticPut(ctx, key, value, expected, options) //nolint:wrapcheck // It only passes the call on.
	}
	return w.commit(ctx, key, expected, guards, writes)
}

func (w guardedWriter) OptimisticDelete(ctx context.Context, key string, expected int64, options kubernetes.DeleteOptions) (kubernetes.DeleteResponse, error) {
	if fenceOf(ctx) == nil {
		return w.Interface.OptimisticDelete(ctx, key, expected, options) //nolint:wrapcheck // It only passes the call on.
	}
	response, err := w.commit(ctx, key, expected, nil, []clientv3.Op{clientv3.OpDelete(key)})
	return kubernetes.DeleteResponse(response), err
}

// commit nests a transaction for each kind of condition, as each has its own way to fail.
func (w guardedWriter) commit(ctx context.Context, key string, expected int64, guards []clientv3.Cmp, writes []clientv3.Op) (kubernetes.PutResponse, error) {
	swap := clientv3.OpTxn([]clientv3.Cmp{WrittenAt(key, expected)}, writes, []clientv3.Op{clientv3.OpGet(key)})
	fenced, err := w.kv.Txn(ctx).If(fenceOf(ctx)...).Then(clientv3.OpTxn(guards, []clientv3.Op{swap}, nil)).Commit()
	if err != nil {
		return kubernetes.PutResponse{}, err //nolint:wrapcheck // The library reads the error by its type.
	}
	if !fenced.Succeeded {
		return kubernetes.PutResponse{}, errTermOver
	}
	guarded := fenced.Responses[0].GetResponseTxn()
	if !guarded.Succeeded {
		return kubernetes.PutResponse{}, errGuardFailed
	}
	swapped := guarded.Responses[0].GetResponseTxn()
	response := kubernetes.PutResponse{Succeeded: swapped.Succeeded, Revision: fenced.Header.Revision}
	if current := swapped.Responses[0].GetResponseRange().GetKvs(); len(current) > 0 {
		response.KV = current[0]
	}
	if guard := GuardOf(ctx); guard != nil && response.Succeeded {
		guard.written = response.Revision
	}
	return response, nil
}

// WrittenAt holds if the key was last written at the revision, or with 0 if there is no such key.
func WrittenAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}
