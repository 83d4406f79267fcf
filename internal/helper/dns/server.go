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
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlled := socket.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_IP, syscall.IP_FREEBIND, 1) })
		return errors.Join(controlled, err)
	}}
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
		_ = dns.ActivateAndServe(&fairListener{Listener: tcp, slots: newShares(maxConnections)}, nil, handler)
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

// fairListener closes at once the connections of a client that has its share.
type fairListener struct {
	net.Listener
	slots *shares
}

func (l *fairListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err //nolint:wrapcheck // The library asks the error itself whether it is temporary.
		}
		client := senderAt(conn.RemoteAddr()).address
		if l.slots.take(client) {
			return &fairConn{Conn: conn, release: sync.OnceFunc(func() { l.slots.release(client) })}, nil
		}
		_ = conn.Close()
	}
}

type fairConn struct {
	net.Conn
	release func()
}

func (c *fairConn) Close() error {
	c.release()
	return c.Conn.Close() //nolint:wrapcheck // Only the library sees it.
}
