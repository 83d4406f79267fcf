package podnet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/firewalld"
	"berth/internal/agent/network/isolation"
	"berth/internal/backoff"
	"berth/internal/mailbox"
)

// checkGap bounds the work while another program rewrites the firewall rule by rule.
const checkGap = 250 * time.Millisecond

// Watch calls outdated when Check may have rules to restore, until ctx ends. The legacy iptables tells of no change.
func (n *Network) Watch(ctx context.Context, outdated func()) {
	var running sync.WaitGroup
	defer running.Wait()
	changed := mailbox.NewSignal()
	follow := func(what string, watch func() error) {
		if err := watch(); ctx.Err() == nil {
			n.options.Log.Warn("cannot watch "+what+", so the rules follow within --sync-frequency", "error", err)
		}
	}
	running.Go(func() {
		follow("the firewall", func() error {
			return firewall.Watch(ctx, func() {}, func(change firewall.Change) {
				if change.Kind == firewall.TableDeleted {
					n.firewall.tableDeleted.Store(true)
				}
				if concernsRules(change) {
					changed.Notify()
				}
			})
		})
	})
	running.Go(func() {
		follow("the links", func() error {
			return watchLinks(ctx, func() {
				n.firewall.linksChanged.Store(true)
				changed.Notify()
			})
		})
	})
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-changed:
			outdated()
			// The loop ends with ctx.
			_ = backoff.Wait(ctx, checkGap)
		}
	}
}

// concernsRules passes over the rules of host ports and Services, which come and go with their pods.
func concernsRules(change firewall.Change) bool {
	switch {
	case change.Kind == firewall.Missed, change.Kind == firewall.TableDeleted:
		return true
	case change.Table == firewalld.Table().Name:
		return true
	case change.Table == isolation.BridgeTable().Name, change.Table == isolation.ClusterTable().Name, change.Table == ownTable().Name:
		return change.Kind == firewall.RuleDeleted
	case change.Table != "filter" && change.Table != "nat":
		return false
	case change.Kind == firewall.RuleAdded:
		// It may have gone behind Berth's jumps.
		return change.Mentions("\x00FORWARD\x00") || change.Mentions("\x00INPUT\x00")
	}
	return change.Mentions("BERTH-") || change.Mentions("berth\x00")
}

// watchLinks calls changed for a change of any link but those of pods and of Berth.
func watchLinks(ctx context.Context, changed func()) error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: unix.RTMGRP_LINK})
	if err != nil {
		return fmt.Errorf("subscribing to the links' changes: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		messages, err := conn.Receive()
		if errors.Is(err, unix.ENOBUFS) {
			changed()
		} else if err != nil {
			return fmt.Errorf("receiving the links' changes: %w", err)
		}
		for _, message := range messages {
			if !isPodsOrBerths(linkNameIn(message)) {
				changed()
			}
		}
	}
}

func linkNameIn(message netlink.Message) string {
	attributes, err := netlink.NewAttributeDecoder(message.Data[min(unix.SizeofIfInfomsg, len(message.Data)):])
	for err == nil && attributes.Next() {
		if attributes.Type() == unix.IFLA_IFNAME {
			return attributes.String()
		}
	}
	return ""
}
