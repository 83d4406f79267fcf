package etcd

import (
	"context"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"
)

// inProcess serves the frequent calls to the embedded etcd without the socket, which would cost more than the calls do.
type inProcess struct {
	etcdserverpb.UnimplementedWatchServer
	server  *etcdserver.EtcdServer
	kv      etcdserverpb.KVServer
	watches etcdserverpb.WatchServer
	// heldBytes is the size of the large writes since the last release.
	heldBytes atomic.Int64

	// use is held by each call, as etcd must not be closed under one.
	use    sync.RWMutex
	closed bool
}

func newInProcess(server *etcdserver.EtcdServer) *inProcess {
	return &inProcess{server: server, kv: v3rpc.NewQuotaKVServer(server), watches: v3rpc.NewWatchServer(server)}
}

func (p *inProcess) whileOpen(call func() error) error {
	p.use.RLock()
	defer p.use.RUnlock()
	if p.closed {
		return rpctypes.ErrGRPCStopped
	}
	return call()
}

// close must follow that of each client, which ends its watches.
func (p *inProcess) close() {
	p.use.Lock()
	defer p.use.Unlock()
	p.closed = true
}

// commit brings the store's size up to date.
func (p *inProcess) commit() error {
	return p.whileOpen(func() error {
		p.server.Backend().ForceCommit()
		return nil
	})
}

func (p *inProcess) intercept(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	switch request := request.(type) {
	case *etcdserverpb.RangeRequest:
		return p.whileOpen(func() error { return p.read(ctx, request, reply.(*etcdserverpb.RangeResponse)) })
	case *etcdserverpb.TxnRequest:
		return p.whileOpen(func() error { return p.transact(ctx, request, reply.(*etcdserverpb.TxnResponse)) })
	}
	return invoke(ctx, method, request, reply, connection, options...)
}

// read is linearizable: a lone member that has applied all that is committed has nobody to ask.
// etcd would still go through raft, where a read waits for the flush of others' writes.
func (p *inProcess) read(ctx context.Context, request *etcdserverpb.RangeRequest, reply *etcdserverpb.RangeResponse) error {
	select {
	case <-p.server.ApplyWaitCommit():
	case <-p.server.StoppingNotify():
		return rpctypes.ErrGRPCStopped
	case <-ctx.Done():
		return ctx.Err()
	}
	request.Serializable = true
	answer, err := p.kv.Range(ctx, request)
	if err == nil {
		reply.Header = answer.Header
		reply.Kvs = answer.Kvs
		reply.More = answer.More
		reply.Count = answer.Count
	}
	return err //nolint:wrapcheck // etcd's client reads the error's gRPC status.
}

func (p *inProcess) transact(ctx context.Context, request *etcdserverpb.TxnRequest, reply *etcdserverpb.TxnResponse) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	answer, err := p.kv.Txn(ctx, request)
	if err == nil {
		reply.Header = answer.Header
		reply.Succeeded = answer.Succeeded
		reply.Responses = answer.Responses
		p.releaseLargeWrites(ctx, request)
	}
	return err //nolint:wrapcheck // etcd's client reads the error's gRPC status.
}

// Watch implements etcdserverpb.WatchServer.
func (p *inProcess) Watch(stream etcdserverpb.Watch_WatchServer) error {
	return p.whileOpen(func() error { return p.watches.Watch(stream) })
}
