package etcd

import (
	"context"
	"errors"
	"io"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/raft/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"berth/internal/backoff"
)

// requireLeader passes a call on from a member that is cut off from the others, where it would wait in vain.
// The member refuses it unread, so a write too is safe to repeat, and gRPC takes the members in turn.
func requireLeader(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return onMemberWithLeader(ctx, func(ctx context.Context) error { return invoke(ctx, method, request, reply, connection, options...) })
}

// Snapshot is from a member that has a leader, as a lone one would give all that it has without an error.
func Snapshot(ctx context.Context, members clientv3.Maintenance) (snapshot io.ReadCloser, err error) {
	err = onMemberWithLeader(ctx, func(ctx context.Context) error {
		response, err := members.SnapshotWithVersion(ctx)
		if err == nil {
			snapshot = response.Snapshot
		}
		return err //nolint:wrapcheck // The retry reads the error's gRPC status.
	})
	return snapshot, err
}

type repeatableKey struct{}

// Repeatable is for calls that do no harm if they land twice. They are repeated when an election or the loss of a member
// takes their answer, where etcd's client would give up on a write.
func Repeatable(ctx context.Context) context.Context {
	return context.WithValue(ctx, repeatableKey{}, true)
}

func onMemberWithLeader(ctx context.Context, call func(context.Context) error) error {
	repeatable := ctx.Value(repeatableKey{}) != nil
	for failures := 1; ; failures++ {
		err := call(clientv3.WithRequireLeader(ctx))
		again := errors.Is(rpctypes.Error(err), rpctypes.ErrNoLeader) || repeatable && isTransient(err)
		if !again || backoff.Wait(ctx, backoff.Policy{Start: time.Millisecond, Max: 200 * time.Millisecond}.Delay(failures)) != nil {
			return err
		}
	}
}

// isTransient holds for the failures that end with an election. A leader drops writes while it hands over, and etcd has no code for that.
func isTransient(err error) bool {
	failure := status.Convert(err)
	return failure.Code() == codes.Unavailable || failure.Message() == raft.ErrProposalDropped.Error()
}
