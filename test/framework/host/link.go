package host

import (
	"io"
	"net"
	"strconv"
	"sync"
)

// Link carries TCP connections to a server on the host, and can break them.
type Link struct {
	host *Host
	// Address is where clients connect.
	Address string

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// LinkTo returns a working link.
func (h *Host) LinkTo(server string) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(err)
	h.T.Cleanup(func() { _ = listener.Close() })
	l := &Link{host: h, Address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client, server)
		}
	}()
	return l
}

func (l *Link) carry(client net.Conn, server string) {
	defer func() { _ = client.Close() }()
	l.mu.Lock()
	down := l.down
	l.conns = append(l.conns, client)
	l.mu.Unlock()
	if down {
		return
	}
	upstream, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(upstream, client)
		_ = upstream.Close()
	}()
	_, _ = io.Copy(client, upstream)
}

// Down closes every connection, and each new one until Up.
func (l *Link) Down() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.down, l.conns = true, nil
}

// Up lets new connections through.
func (l *Link) Up() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

// Silence has the kernel drop every packet of the present connections, so that neither end is told. New ones work.
func (l *Link) Silence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		l.host.Shell(`for end in --sport --dport; do iptables -I INPUT -i lo -p tcp "$end" "$1" -j DROP; done`, strconv.Itoa(conn.RemoteAddr().(*net.TCPAddr).Port))
	}
}
