package firewall

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// ChangeKind says what has happened in the firewall.
type ChangeKind int

// Missed stands for any number of changes that came too fast.
const (
	Missed ChangeKind = iota
	TableDeleted
	RuleDeleted
	RuleAdded
)

// Change is the kernel's notice of one.
type Change struct {
	Kind    ChangeKind
	Table   string
	message []byte
}

// Mentions reports whether the text is in the name of a rule's chain, of the chain that it jumps to, or in its comment.
func (c Change) Mentions(text string) bool { return bytes.Contains(c.message, []byte(text)) }

// Watch reports the changes in all tables until ctx ends or it fails. It calls ready once it can miss none.
func Watch(ctx context.Context, ready func(), changed func(Change)) error {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return fmt.Errorf("subscribing to the firewall's changes: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	kinds := map[netlink.HeaderType]ChangeKind{unix.NFT_MSG_DELTABLE: TableDeleted, unix.NFT_MSG_DELRULE: RuleDeleted, unix.NFT_MSG_NEWRULE: RuleAdded}
	ready()
	for {
		messages, err := conn.Receive()
		if errors.Is(err, unix.ENOBUFS) {
			changed(Change{Kind: Missed})
		} else if err != nil {
			return fmt.Errorf("receiving the firewall's changes: %w", err)
		}
		for _, message := range messages {
			// The table's name is the first attribute, after the header's 4 bytes and the attribute's own.
			const nameOffset = 8
			if kind, known := kinds[message.Header.Type&0xff]; known && len(message.Data) >= nameOffset {
				table, _, _ := bytes.Cut(message.Data[nameOffset:], []byte{0})
				changed(Change{Kind: kind, Table: string(table), message: message.Data})
			}
		}
	}
}

// WatchLosses works until ctx ends or it fails. It calls recheck once it can miss nothing, and whenever the table may have been flushed:
// its owner's changes look the same. It calls rewrite when the table was deleted, as what stands in its place may be an old copy, from a saved rule set.
func (t Table) WatchLosses(ctx context.Context, recheck, rewrite func()) error {
	return Watch(ctx, recheck, func(change Change) {
		switch ours := change.Table == t.Name; {
		case ours && change.Kind == TableDeleted:
			rewrite()
		case ours && change.Kind == RuleDeleted, change.Kind == Missed:
			recheck()
		}
	})
}
