package wireguard

import (
	"context"
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
)

// WatchGuard calls outdated when the guard may need a Sync, as after a flush. It returns when ctx ends or it fails.
func (m *Mesh) WatchGuard(ctx context.Context, outdated func()) error {
	return firewall.Watch(ctx, outdated, func(change firewall.Change) {
		ours := change.Table == guardTable().Name
		if change.Kind == firewall.Missed || ours && change.Kind == firewall.TableDeleted {
			// What stands in its place may be an old copy, from a saved rule set.
			m.guardMu.Lock()
			m.guard = firewall.Contents{}
			m.guardMu.Unlock()
		}
		if change.Kind == firewall.Missed || ours && change.Kind != firewall.RuleAdded {
			outdated()
		}
	})
}

// WatchRules is WatchGuard for the routing rules, which systemd-networkd removes when it starts.
func WatchRules(ctx context.Context, outdated func()) error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: unix.RTMGRP_IPV4_RULE})
	if err != nil {
		return fmt.Errorf("subscribing to the routing rules' changes: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		outdated()
		if _, err := conn.Receive(); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return fmt.Errorf("receiving the routing rules' changes: %w", err)
		}
	}
}
