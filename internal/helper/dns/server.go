package dns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"github.com/miekg/dns"

	"berth/internal/helper/shares"
	"berth/internal/helper/sockets"
)

// maxConnections keeps the pods from using up the helper's memory.
const maxConnections = 256

// Server answers on a pair of sockets, which it can share with its successor.
type Server struct {
	packets *net.UDPConn
	streams *net.TCPListener
	udp     *dns.Server
	running sync.WaitGroup
}

// Listen starts a server on new sockets. The address need not be the machine's yet.
func Listen(address netip.AddrPort, handler dns.Handler) (*Server, error) {
	config := net.ListenConfig{Control: sockets.FreeBind}
	packets, err := config.ListenPacket(context.Background(), "udp4", address.String())
	if err != nil {
		return nil, fmt.Errorf("opening the UDP port for DNS: %w", err)
	}
	streams, err := config.Listen(context.Background(), "tcp4", address.String())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the TCP port for DNS: %w", err), packets.Close())
	}
	return start(packets, streams, handler)
}

// Adopt starts a server on another's Sockets. The files stay the caller's.
func Adopt(udp, tcp *os.File, handler dns.Handler) (*Server, error) {
	packets, err := net.FilePacketConn(udp)
	if err != nil {
		return nil, fmt.Errorf("taking over the UDP port for DNS: %w", err)
	}
	streams, err := net.FileListener(tcp)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("taking over the TCP port for DNS: %w", err), packets.Close())
	}
	return start(packets, streams, handler)
}

func start(packets net.PacketConn, streams net.Listener, handler dns.Handler) (*Server, error) {
	udp, isUDP := packets.(*net.UDPConn)
	tcp, isTCP := streams.(*net.TCPListener)
	if !isUDP || !isTCP {
		return nil, errors.Join(errors.New("the sockets for DNS are not UDP and TCP"), packets.Close(), streams.Close())
	}
	started := make(chan error, 2)
	s := &Server{packets: udp, streams: tcp}
	s.udp = &dns.Server{PacketConn: udp, Handler: handler, UDPSize: ednsSize, NotifyStartedFunc: func() { started <- nil }}
	s.running.Go(func() { started <- s.udp.ActivateAndServe() })
	if err := <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("serving DNS: %w", err), packets.Close(), streams.Close())
	}
	s.running.Go(func() {
		// It ends when the listener is closed, and then waits for its connections.
		_ = dns.ActivateAndServe(shares.Listener{Listener: tcp, Slots: shares.New(maxConnections)}, nil, handler)
	})
	return s, nil
}

// Address is where it listens.
func (s *Server) Address() netip.AddrPort {
	address := s.packets.LocalAddr().(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// Sockets are the UDP and the TCP socket.
func (s *Server) Sockets() []syscall.Conn { return []syscall.Conn{s.packets, s.streams} }

// Stop takes no more questions, and returns when those that it has are answered or ctx ends.
// What waits in the sockets stays there for whoever shares them.
func (s *Server) Stop(ctx context.Context) {
	// Neither can fail but by ctx, and the sockets are closed even then.
	_ = s.streams.Close()
	_ = s.udp.ShutdownContext(ctx)
	stopped := make(chan struct{})
	go func() {
		s.running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-ctx.Done():
	}
}
