// Package proxysync lets a node ask the others whether their rules have caught up with a revision of the EndpointSlices.
//
// A question is one UDP datagram, and its answer is the same with another first byte, sent once the answer is yes.
// Nothing in it is an order, so it needs no credentials. Its random number keeps an outsider from answering for a node.
package proxysync

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"
)

const (
	question = 'Q'
	answer   = 'A'
	// version is of the message's format.
	version = 1
	// repeatEvery makes up for a lost datagram. It is also how long an answer is held back before the question is dropped.
	repeatEvery = 250 * time.Millisecond
	maxPending  = 1024
)

type message struct {
	Kind, Version byte
	Nonce         [14]byte
	Revision      uint64
}

func (m message) encode() []byte {
	// A message has a fixed size.
	data, _ := binary.Append(nil, binary.BigEndian, m)
	return data
}

func read(conn *net.UDPConn, kind byte) (m message, from netip.AddrPort, err error) {
	for buffer := make([]byte, 64); ; {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return m, from, fmt.Errorf("reading a drain message: %w", err)
		}
		if binary.Read(bytes.NewReader(buffer[:n]), binary.BigEndian, &m) == nil && m.Kind == kind && m.Version == version {
			return m, from, nil
		}
	}
}

// Serve answers until ctx ends or it fails. caughtUp returns nil once the node's rules are those of the revision or a later one.
func Serve(ctx context.Context, conn *net.UDPConn, caughtUp func(ctx context.Context, revision uint64) error) error {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for pending := make(chan struct{}, maxPending); ; {
		asked, from, err := read(conn, question)
		if err != nil {
			return err
		}
		select {
		case pending <- struct{}{}:
		default:
			continue
		}
		go func() {
			defer func() { <-pending }()
			ctx, cancel := context.WithTimeout(ctx, repeatEvery)
			defer cancel()
			asked.Kind = answer
			if caughtUp(ctx, asked.Revision) == nil {
				// The question is repeated if this is lost.
				_, _ = conn.WriteToUDPAddrPort(asked.encode(), from)
			}
		}()
	}
}

// Ask waits until every peer has caught up or ctx ends, and returns the names of those that have not.
func Ask(ctx context.Context, peers map[string]netip.AddrPort, revision uint64) (silent []string) {
	waiting := map[message]string{}
	for name := range peers {
		m := message{Kind: question, Version: version, Revision: revision}
		_, _ = rand.Read(m.Nonce[:])
		waiting[m] = name
	}
	if conn, err := net.ListenUDP("udp4", nil); err == nil {
		defer func() { _ = conn.Close() }()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		for len(waiting) > 0 && (err == nil || errors.Is(err, os.ErrDeadlineExceeded)) {
			for m, name := range waiting {
				// A peer that cannot be sent to is one that does not answer.
				_, _ = conn.WriteToUDPAddrPort(m.encode(), peers[name])
			}
			for err = conn.SetReadDeadline(time.Now().Add(repeatEvery)); err == nil && len(waiting) > 0; {
				var m message
				m, _, err = read(conn, answer)
				if err == nil {
					m.Kind = question
					delete(waiting, m)
				}
			}
		}
	}
	return slices.Sorted(maps.Values(waiting))
}
