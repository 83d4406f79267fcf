package etcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// campaignInterval is between two tries. Raft ignores one, and says nothing, until it has applied the list of members.
const campaignInterval = 2 * time.Millisecond

// campaign has a lone member elect itself now. It would otherwise wait a random time of up to half a second, for a leader that cannot exist.
//
// It is only for a new store. One that replays its log cuts it before raft knows it to be applied, and raft panics at a
// campaign in between. etcd does not show when that moment is over.
func campaign(ctx context.Context, server *etcdserver.EtcdServer) {
	self := uint64(server.MemberID())
	ticker := time.NewTicker(campaignInterval)
	defer ticker.Stop()
	for server.Lead() == raft.None {
		// It is the message with which a leader hands over. It fails only when the member or the context has ended.
		if server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self}) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
