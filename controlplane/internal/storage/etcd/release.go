package etcd

import (
	"context"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	// maxHeldBytes is how much may be written before etcd has to let go of it.
	maxHeldBytes = 16 << 20
	// entriesPerLogCut is after how many entries etcd cuts the raft log that it keeps in memory.
	entriesPerLogCut = 101
)

// releaseLargeWrites bounds by bytes what etcd bounds only by count: the writes that wait for a commit, and the raft log.
// The writer that passes the bound does the work, which also slows it down.
func (p *inProcess) releaseLargeWrites(ctx context.Context, request *etcdserverpb.TxnRequest) {
	bytes := 0
	for _, op := range request.Success {
		bytes += len(op.GetRequestPut().GetValue())
	}
	// Small writes reach the counts first.
	if bytes < maxHeldBytes/entriesPerLogCut/2 || p.heldBytes.Add(int64(bytes)) < maxHeldBytes {
		return
	}
	p.heldBytes.Store(0)
	p.server.Backend().ForceCommit()
	var asking sync.WaitGroup
	for range entriesPerLogCut {
		// Listing the alarms makes an entry, and changes nothing. If it fails, later writes cut the log.
		asking.Go(func() { _, _ = p.server.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET}) })
	}
	asking.Wait()
}
