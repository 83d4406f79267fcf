package ingress

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/backoff"
	"berth/internal/helper/sockets"
)

const (
	// handshakeTime lets the connections that have begun be accepted.
	handshakeTime = 200 * time.Millisecond
	// lastRequestTime lets a busy client hear that its connection ends, so that it sends no request into the closing.
	lastRequestTime = 500 * time.Millisecond
)

// close leaves what waits in the socket to whoever shares it.
func (p *port) close() {
	_ = p.listener.Close()
	<-p.closed
}

// shutDown ends each connection once it is idle. Only ctx can make it fail.
func (p *port) shutDown(ctx context.Context) { _ = p.server.Shutdown(ctx) }

// ignoreNewConnections has their clients send the first packet again, by when a successor may listen. Closing alone would reset those that wait.
func (p *port) ignoreNewConnections() {
	const flagsOffset, syn = 13, 0x02
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	}
	// Without the filter, the connections of the last moment are reset.
	_ = sockets.Control(p.listener, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	})
}

func (s *Server) beginDraining() []*port {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining.Store(true)
	defer clear(s.ports)
	return slices.Collect(maps.Values(s.ports))
}

// Drain is for a server whose successor has its sockets. It returns when every client has gone, or ctx ends.
func (s *Server) Drain(ctx context.Context) {
	for _, p := range s.beginDraining() {
		p.close()
	}
	s.connections.AwaitIdle(ctx)
}

// Stop is for a server without a successor. It returns when no request is under way, or ctx ends.
func (s *Server) Stop(ctx context.Context) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, p := range s.beginDraining() {
		stopping.Go(func() {
			p.ignoreNewConnections()
			// The end of ctx only shortens these waits.
			_ = backoff.Wait(ctx, handshakeTime)
			p.close()
			lingering, cancel := context.WithTimeout(ctx, lastRequestTime)
			defer cancel()
			s.connections.AwaitIdle(lingering)
			p.shutDown(ctx)
		})
	}
}
