package etcd

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"berth/internal/backoff"
)

// avoidLoneMembers passes a call on from a member that is cut off from the others, where it would wait in vain.
// The member refuses it unread, so a write too is safe to repeat, and gRPC takes the members in turn.
func avoidLoneMembers(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	for refusals := 1; ; refusals++ {
		err := invoke(clientv3.WithRequireLeader(ctx), method, request, reply, connection, options...)
		if !errors.Is(rpctypes.Error(err), rpctypes.ErrNoLeader) ||
			backoff.Wait(ctx, backoff.Policy{Start: time.Millisecond, Max: 200 * time.Millisecond}.Delay(refusals)) != nil {
			return err
		}
	}
}
