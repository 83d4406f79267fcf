package etcd

import (
	"context"
	"errors"
	"io"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"berth/internal/backoff"
)

// avoidLoneMembers passes a call on from a member that is cut off from the others, where it would wait in vain.
// The member refuses it unread, so a write too is safe to repeat, and gRPC takes the members in turn.
func avoidLoneMembers(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return onLedMember(ctx, func(ctx context.Context) error { return invoke(ctx, method, request, reply, connection, options...) })
}

// Snapshot is from a member that has a leader, as a lone one would give all that it has without an error.
func Snapshot(ctx context.Context, members clientv3.Maintenance) (snapshot io.ReadCloser, err error) {
	err = onLedMember(ctx, func(ctx context.Context) error {
		response, err := members.SnapshotWithVersion(ctx)
		if err == nil {
			snapshot = response.Snapshot
		}
		return err
	})
	return snapshot, err
}

func onLedMember(ctx context.Context, call func(context.Context) error) error {
	for refusals := 1; ; refusals++ {
		err := call(clientv3.WithRequireLeader(ctx))
		if !errors.Is(rpctypes.Error(err), rpctypes.ErrNoLeader) ||
			backoff.Wait(ctx, backoff.Policy{Start: time.Millisecond, Max: 200 * time.Millisecond}.Delay(refusals)) != nil {
			return err
		}
	}
}
