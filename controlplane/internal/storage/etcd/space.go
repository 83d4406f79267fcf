package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"berth/internal/backoff"
	"berth/internal/mailbox"
)

// These are percentages of etcd's own quota. At that quota etcd refuses every put, and most deletes begin with one.
// So the store counts as full earlier, and the rest is left to deletes and heartbeats.
const (
	fullPercent = 80
	freePercent = 76
	// A file of fragmentedPercent is defragmented if that gains gainPercent. etcd's quota goes by the file, which never shrinks by itself.
	fragmentedPercent = 90
	gainPercent       = 10
	// disarmPercent is the largest file with which etcd's alarm is taken back.
	disarmPercent = 98
)

const (
	// measureInterval is for an external etcd, which others write to as well.
	measureInterval = 10 * time.Second
	statusTimeout   = 3 * time.Second
	reclaimTimeout  = 10 * time.Minute
	// A full store rests between rounds for this many times their length, and at least minRest.
	restFactor = 10
	minRest    = 500 * time.Millisecond
)

// ErrFull says what a user can do about a store that has reached its quota.
var ErrFull = errors.New("the store is full; delete what you do not need, and it recovers by itself, or raise its quota")

// space knows whether the store is full.
type space struct {
	full, alarmed atomic.Bool
	// unmeasured is how many more bytes may be written before the store is measured again.
	unmeasured atomic.Int64
	due        mailbox.Signal
	// defragmented is the revision of the last defragmentation. Only the goroutine that reclaims uses it.
	defragmented int64
}

func (s *space) intercept(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, connection, options...)
	if IsNoSpace(err) {
		s.alarmed.Store(true)
	}
	write, isWrite := request.(*etcdserverpb.TxnRequest)
	if isWrite && s.unmeasured.Add(-int64(proto.Size(write))) < 0 || IsNoSpace(err) {
		s.due.Notify()
	}
	return err
}

// IsNoSpace reports whether etcd has refused a write for its quota.
func IsNoSpace(err error) bool { return errors.Is(rpctypes.Error(err), rpctypes.ErrNoSpace) }

// Full reports whether the store should get no more data.
func (c *Client) Full() bool { return c.space.full.Load() }

// Alarmed reports whether etcd refuses all but plain deletes.
func (c *Client) Alarmed() bool { return c.space.alarmed.Load() }

// ReclaimSpace follows the store's size until the context ends, and reclaims what is deleted from a full one.
func (c *Client) ReclaimSpace(ctx context.Context) {
	var interval <-chan time.Time
	if !c.Embedded {
		interval = time.Tick(measureInterval)
	}
	for ctx.Err() == nil {
		if !c.Full() {
			select {
			case <-ctx.Done():
				return
			case <-c.space.due:
			case <-interval:
			}
		}
		began := time.Now()
		c.reclaimIfFull(ctx)
		if c.Full() && backoff.Wait(ctx, max(minRest, restFactor*time.Since(began))) != nil {
			return
		}
	}
}

// reclaimIfFull measures the store, and frees space in a full one.
func (c *Client) reclaimIfFull(ctx context.Context) {
	status, err := c.measure(ctx)
	// /readyz reports an etcd that does not answer.
	if err != nil || !c.Full() {
		return
	}
	reclaiming, cancel := context.WithTimeout(ctx, reclaimTimeout)
	defer cancel()
	if err := c.reclaim(reclaiming, status); err != nil && ctx.Err() == nil {
		c.history.log.Warn("cannot reclaim the store's space, and will try again", "error", err)
	}
	// The next round meets the same error.
	_, _ = c.measure(ctx)
}

func (c *Client) measure(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if c.embedded != nil {
		if err := c.embedded.commit(); err != nil {
			return nil, err
		}
	}
	// The client's own call would open a connection each time.
	status, err := etcdserverpb.NewMaintenanceClient(c.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return nil, fmt.Errorf("measuring the store: %w", err)
	}
	quota := status.DbSizeQuota
	if c.Embedded {
		quota -= embeddedSlack
	}
	wasFull := c.Full()
	percent := int64(fullPercent)
	if wasFull {
		percent = freePercent
	}
	alarmed := slices.ContainsFunc(status.Errors, func(text string) bool { return strings.Contains(text, etcdserverpb.AlarmType_NOSPACE.String()) })
	full := alarmed || fragmented(status) || exceeds(status.DbSizeInUse, percent, quota)
	c.space.alarmed.Store(alarmed)
	c.space.full.Store(full)
	c.space.unmeasured.Store(max(quota/100, 16<<10))
	if full && !wasFull {
		c.history.log.Error(ErrFull.Error(), "bytes", status.DbSizeInUse, "limit", quota/100*fullPercent)
	} else if wasFull && !full {
		c.history.log.Info("the store has free space again", "bytes", status.DbSizeInUse)
	}
	return status, nil
}

// exceeds is false for an etcd that has no quota, or does not tell it.
func exceeds(size, percent, quota int64) bool { return quota > 0 && size >= quota/100*percent }

func fragmented(status *etcdserverpb.StatusResponse) bool {
	return exceeds(status.DbSize, fragmentedPercent, status.DbSizeQuota) && exceeds(status.DbSize-status.DbSizeInUse, gainPercent, status.DbSizeQuota)
}

// reclaim drops the history, which holds all that was deleted.
func (c *Client) reclaim(ctx context.Context, status *etcdserverpb.StatusResponse) error {
	revision := status.Header.Revision
	if _, err := c.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compacting: %w", err)
	}
	if c.Alarmed() || fragmented(status) {
		return c.shrink(ctx, revision)
	}
	// etcd counts pages as free only after later writes.
	_, err := c.Put(ctx, paddingKey, "")
	if err != nil {
		return fmt.Errorf("writing %s: %w", paddingKey, err)
	}
	return nil
}

// shrink defragments each member that needs it, and takes etcd's alarm back if all have free space.
func (c *Client) shrink(ctx context.Context, revision int64) error {
	allHaveSpace := true
	for _, member := range c.Endpoints() {
		status, err := c.statusOf(ctx, member)
		if err != nil {
			// If it is still full when it is back, it raises the alarm again.
			continue
		}
		// A member does not answer while it defragments, so that is done once for a revision.
		if revision != c.space.defragmented && (status.DbSizeQuota == 0 || exceeds(status.DbSize, fragmentedPercent, status.DbSizeQuota)) {
			if _, err := c.Defragment(ctx, member); err != nil {
				return fmt.Errorf("defragmenting: %w", err)
			}
			status, err = c.statusOf(ctx, member)
		}
		allHaveSpace = allHaveSpace && err == nil && !exceeds(status.DbSize, disarmPercent, status.DbSizeQuota)
	}
	c.space.defragmented = revision
	if !allHaveSpace {
		return nil
	}
	return c.disarm(ctx)
}

func (c *Client) disarm(ctx context.Context) error {
	alarms, err := c.AlarmList(ctx)
	if err != nil {
		return fmt.Errorf("listing etcd's alarms: %w", err)
	}
	for _, alarm := range alarms.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := c.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return fmt.Errorf("taking etcd's alarm back: %w", err)
		}
	}
	return nil
}

func (c *Client) statusOf(ctx context.Context, member string) (*clientv3.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := c.Status(ctx, member)
	if err != nil {
		return nil, fmt.Errorf("reading the status of %s: %w", member, err)
	}
	return status, nil
}
