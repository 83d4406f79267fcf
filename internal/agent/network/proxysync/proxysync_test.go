package proxysync

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
)

func peer(t *testing.T, caughtUp func(context.Context, uint64) error) netip.AddrPort {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	// What is no question must not end the server.
	for _, junk := range [][]byte{{}, []byte("Q"), make([]byte, 500), message{Kind: question, Version: version + 1}.encode()} {
		if _, err := conn.WriteTo(junk, conn.LocalAddr()); err != nil {
			t.Fatal(err)
		}
	}
	go func() { _ = Serve(t.Context(), conn, caughtUp) }()
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

func TestAQuestionIsRepeatedUntilThePeerHasCaughtUp(t *testing.T) {
	var asked atomic.Int32
	slow := peer(t, func(_ context.Context, revision uint64) error {
		if revision != 1<<40 {
			t.Errorf("asked about %d", revision)
		}
		if asked.Add(1) == 1 {
			return errors.New("behind")
		}
		return nil
	})
	quick := peer(t, func(context.Context, uint64) error { return nil })
	if silent := Ask(t.Context(), map[string]netip.AddrPort{"slow": slow, "quick": quick}, 1<<40); len(silent) > 0 || asked.Load() < 2 {
		t.Errorf("%v are silent after %d questions", silent, asked.Load())
	}
}

func TestPeersThatStayBehindAreNamed(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	behind := peer(t, func(held context.Context, _ uint64) error {
		<-held.Done()
		giveUp()
		return held.Err()
	})
	if silent := Ask(ctx, map[string]netip.AddrPort{"b": behind, "a": behind}, 5); !slices.Equal(silent, []string{"a", "b"}) {
		t.Errorf("got %v", silent)
	}
}
