package shares

import (
	"net"
	"net/netip"
	"sync"
)

// Listener closes at once the TCP connections of a client that has its share.
type Listener struct {
	net.Listener
	Slots *Shares
}

// Accept returns a connection that holds a slot until it is closed.
func (l Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err //nolint:wrapcheck // A server asks the error itself whether it is temporary.
		}
		client := ClientAt(conn.RemoteAddr())
		if l.Slots.Take(client) {
			return &Conn{TCPConn: conn.(*net.TCPConn), release: sync.OnceFunc(func() { l.Slots.Release(client) })}, nil
		}
		_ = conn.Close()
	}
}

// ClientAt takes the address of a TCP connection's end.
func ClientAt(address net.Addr) netip.Addr { return address.(*net.TCPAddr).AddrPort().Addr().Unmap() }

// Conn is one that a Listener has accepted.
type Conn struct {
	*net.TCPConn
	release func()
}

// Close may be repeated.
func (c *Conn) Close() error {
	defer c.release()
	return c.TCPConn.Close() //nolint:wrapcheck // Only a server's library sees it.
}
