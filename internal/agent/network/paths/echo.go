package paths

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"berth/internal/agent/network/routes"
)

const icmpProtocol = 1

// AnswersProbes reports whether this machine's kernel answers a ping.
func AnswersProbes() bool {
	ignores, _ := os.ReadFile("/proc/sys/net/ipv4/icmp_echo_ignore_all")
	return bytes.HasPrefix(ignores, []byte("0"))
}

// round is the pings to some peers. It has a socket of its own, so that none is open in between.
type round struct {
	conn *ipv4.PacketConn
	// nonce tells its answers from those to earlier rounds and other programs.
	nonce   [16]byte
	answers []Answers
}

// The probes of one peer. The first goes from the node's own address, so that an ARP request does too.
const (
	toNode = iota
	byTunnel
	byRoute
	probeKinds
)

// ping returns when each peer's route has answered, or after the time. failing says whether a peer's tunnel is worth a probe.
func ping(own netip.Prefix, peers []Peer, failing func(Peer) bool, limit time.Duration) ([]Answers, error) {
	socket, err := net.ListenIP("ip4:icmp", nil)
	if err != nil {
		return nil, fmt.Errorf("opening a socket for pings: %w", err)
	}
	defer func() { _ = socket.Close() }()
	r := round{conn: ipv4.NewPacketConn(socket), answers: make([]Answers, len(peers))}
	_, _ = rand.Read(r.nonce[:])
	if err := r.conn.SetControlMessage(ipv4.FlagInterface, true); err != nil {
		return nil, fmt.Errorf("asking for the link of each answer: %w", err)
	}
	// The answers of hundreds of peers can come faster than they are read. A smaller buffer only costs another round.
	_ = socket.SetReadBuffer((len(peers)*probeKinds + 256) << 10)
	deadline := time.Now().Add(limit)
	if err := socket.SetDeadline(deadline); err != nil {
		return nil, fmt.Errorf("limiting the time of the pings: %w", err)
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for i, peer := range peers {
			r.send(i, toNode, netip.Addr{}, peer.Address)
			if failing(peer) {
				r.send(i, byTunnel, routes.TunnelEnd(own), routes.TunnelEnd(peer.Range))
			}
			r.send(i, byRoute, routes.Gateway(own), routes.Gateway(peer.Range))
		}
	}()
	r.receive(peers)
	<-sent
	return r.answers, nil
}

// send takes a probe that cannot be sent for one without an answer.
func (r *round) send(peer, kind int, from, to netip.Addr) {
	echo := &icmp.Echo{ID: peer, Seq: kind, Data: r.nonce[:]}
	if message, err := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: echo}).Marshal(nil); err == nil {
		_, _ = r.conn.WriteTo(message, &ipv4.ControlMessage{Src: from.AsSlice()}, &net.IPAddr{IP: to.AsSlice()})
	}
}

func (r *round) receive(peers []Peer) {
	tunnel := routes.TunnelIndex()
	for buffer, waiting := make([]byte, 128), len(peers); waiting > 0; {
		n, arrival, _, err := r.conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		message, err := icmp.ParseMessage(icmpProtocol, buffer[:n])
		if err != nil || message.Type != ipv4.ICMPTypeEchoReply || arrival == nil {
			continue
		}
		echo, isEcho := message.Body.(*icmp.Echo)
		if !isEcho || echo.ID >= len(peers) || !bytes.Equal(echo.Data, r.nonce[:]) {
			continue
		}
		switch answers, tunnelled := &r.answers[echo.ID], arrival.IfIndex == tunnel; {
		case echo.Seq == toNode:
			answers.Node = true
		case echo.Seq == byTunnel:
			answers.Tunnel = tunnelled
		case tunnelled == peers[echo.ID].Tunnelled && !answers.Routed:
			answers.Routed = true
			waiting--
		}
	}
}
