package peers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"berth/internal/backoff"
	"berth/internal/mailbox"
)

const (
	endpointsPrefix = "/berth/endpoints/"
	// endpointSeconds is how long pods may still be sent to a server that has died.
	endpointSeconds = 10
)

// Endpoints are the addresses at which pods reach the servers that are running.
type Endpoints struct {
	// etcd is nil for a server that is alone.
	etcd  *clientv3.Client
	moved mailbox.Signal
	// wireGuard is this server's setting.
	wireGuard bool

	mu sync.Mutex
	// own is not valid while this server has no address that a pod could reach.
	own      netip.AddrPort
	location Location
	listed   []netip.AddrPort
	changed  func()
}

// Endpoints returns this server's view of them.
func (p *Peers) Endpoints() *Endpoints { return p.endpoints }

// Subscribe replaces the one subscriber, which must not block.
func (e *Endpoints) Subscribe(changed func()) { e.update(func() { e.changed = changed }) }

// SetOwn says where this server is, for pods and for the other servers.
func (e *Endpoints) SetOwn(address netip.AddrPort, location Location) {
	e.update(func() {
		if e.own != address || e.location != location {
			e.own, e.location = address, location
			e.moved.Notify()
		}
	})
}

func (e *Endpoints) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	if e.changed != nil {
		e.changed()
	}
}

// All are in order.
func (e *Endpoints) All() []netip.AddrPort {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := slices.DeleteFunc(append(slices.Clone(e.listed), e.own), func(address netip.AddrPort) bool { return !address.IsValid() })
	slices.SortFunc(all, netip.AddrPort.Compare)
	return slices.Compact(all)
}

// Follow keeps this server among them, and All up to date, until ctx ends.
func (e *Endpoints) Follow(ctx context.Context) {
	for e.etcd != nil && ctx.Err() == nil {
		if e.holdLease(ctx) != nil {
			// Its error is the end of the context.
			_ = backoff.Wait(ctx, time.Second)
		}
	}
}

// holdLease returns nil when this server has another address.
func (e *Endpoints) holdLease(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	lease, err := e.etcd.Grant(ctx, endpointSeconds)
	if err != nil {
		return fmt.Errorf("taking a lease: %w", err)
	}
	defer func() {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
		defer cancel()
		// It would also run out.
		_, _ = e.etcd.Revoke(leaving, lease.ID)
	}()
	renewals, err := e.etcd.KeepAlive(ctx, lease.ID)
	if err != nil {
		return fmt.Errorf("renewing the lease: %w", err)
	}
	e.mu.Lock()
	own, location := e.own, e.location
	e.mu.Unlock()
	if err := e.listLocation(ctx, lease.ID, location); err != nil {
		return err
	}
	put, err := e.etcd.Put(ctx, fmt.Sprintf("%s%x", endpointsPrefix, lease.ID), own.String(), clientv3.WithLease(lease.ID))
	if err != nil {
		return fmt.Errorf("listing this server's endpoint: %w", err)
	}
	changes := e.etcd.Watch(ctx, endpointsPrefix, clientv3.WithPrefix(), clientv3.WithRev(put.Header.Revision))
	for {
		select {
		case <-e.moved:
			return nil
		case _, open := <-renewals:
			if !open {
				return errors.New("the lease has ended")
			}
		case change, open := <-changes:
			if !open || change.Err() != nil {
				return errors.New("the watch has ended")
			}
			if err := e.read(ctx); err != nil {
				return err
			}
		}
	}
}

func (e *Endpoints) read(ctx context.Context) error {
	response, err := e.etcd.Get(ctx, endpointsPrefix, clientv3.WithPrefix())
	if err != nil {
		return fmt.Errorf("reading the servers' endpoints: %w", err)
	}
	var listed []netip.AddrPort
	for _, stored := range response.Kvs {
		// That of a server without an address is not valid.
		address, _ := netip.ParseAddrPort(string(stored.Value))
		listed = append(listed, address)
	}
	e.update(func() { e.listed = listed })
	return nil
}
