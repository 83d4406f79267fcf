// Package netwatch tells when the machine's own address may have changed.
package netwatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/backoff"
	"berth/internal/mailbox"
)

// withoutEvents is how often the caller must look while the kernel tells nothing.
const withoutEvents = 5 * time.Second

// Follow notifies the signal at first, and after each change of an IPv4 address, a link or a default route, until ctx ends.
func Follow(ctx context.Context, changed mailbox.Signal) {
	for ctx.Err() == nil {
		// The caller looks for itself meanwhile, so a failure needs no report.
		_ = follow(ctx, changed)
		changed.Notify()
		_ = backoff.Wait(ctx, withoutEvents)
	}
}

func follow(ctx context.Context, changed mailbox.Signal) error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV4_ROUTE})
	if err != nil {
		return fmt.Errorf("subscribing to the network's changes: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	changed.Notify()
	for {
		messages, err := conn.Receive()
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return fmt.Errorf("receiving the network's changes: %w", err)
		}
		if err != nil || slices.ContainsFunc(messages, matters) {
			changed.Notify()
		}
	}
}

// matters passes over what comes and goes with each container.
func matters(message netlink.Message) bool {
	if kind := message.Header.Type; kind == unix.RTM_NEWROUTE || kind == unix.RTM_DELROUTE {
		const destinationLength = 1
		return len(message.Data) > destinationLength && message.Data[destinationLength] == 0
	}
	// The name follows the type of its attribute, which is 3 for both a link and an address.
	return !bytes.Contains(message.Data, []byte("\x03\x00veth"))
}
