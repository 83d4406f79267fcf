package proxy

import (
	"bytes"
	"context"
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Loss says what a deletion in the firewall may have taken.
type Loss int

const (
	// Rules means that the table may have been flushed. Present tells, as the Proxy's own changes look the same.
	Rules Loss = iota
	// Table means that it was deleted. What stands in its place may be an old copy, from a saved rule set.
	Table
	// Others means rules in iptables' tables.
	Others
)

// WatchLosses calls lost for deletions in nftables until ctx ends or it fails. It calls ready once it can miss none.
func WatchLosses(ctx context.Context, ready func(), lost func(Loss)) error {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for ready(); ; {
		messages, err := conn.Receive()
		if errors.Is(err, unix.ENOBUFS) {
			lost(Rules)
			lost(Others)
		} else if err != nil {
			return err
		}
		for _, message := range messages {
			if loss, found := lossIn(message); found {
				lost(loss)
			}
		}
	}
}

func lossIn(message netlink.Message) (_ Loss, found bool) {
	// The table's name is the first attribute, after the header's 4 bytes and the attribute's own.
	kind := message.Header.Type & 0xff
	if kind != unix.NFT_MSG_DELTABLE && kind != unix.NFT_MSG_DELRULE || len(message.Data) < 8 {
		return 0, false
	}
	switch ours := bytes.HasPrefix(message.Data[8:], []byte(tableName+"\x00")); {
	case ours && kind == unix.NFT_MSG_DELTABLE:
		return Table, true
	case ours:
		return Rules, true
	}
	// The portmap plugin's rules name the network, and come and go with their pods.
	return Others, kind == unix.NFT_MSG_DELTABLE || bytes.Contains(message.Data, []byte("BERTH-")) || bytes.Contains(message.Data, []byte("berth\x00"))
}
