// Package ingress is the helper's reverse proxy for Ingresses. It also answers the Services' health checks.
package ingress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"berth/internal/helper/names"
	"berth/internal/helper/routing"
	"berth/internal/helper/shares"
	"berth/internal/helper/sockets"
)

// The limits against slow and greedy clients.
const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	idleTimeout    = 75 * time.Second
	// stallTimeout is how long a body may stand still on the client's side, in either direction.
	stallTimeout = 60 * time.Second
	maxStreams   = 100
	// maxConnections is also the most requests under way.
	maxConnections = 20_000
	// spareFiles are left for names and logs.
	spareFiles = 2048
)

// Server is safe for concurrent use.
type Server struct {
	source                *source
	upstream              *upstream
	connections, requests *shares.Shares
	hashing               chan struct{}
	trustedProxies        atomic.Pointer[[]netip.Prefix]
	defaultCertificate    func() (*tls.Certificate, error)
	stallTimeout          time.Duration
	// draining asks each client to come back on a new connection.
	draining atomic.Bool

	mu sync.Mutex
	// ports has the open ones.
	ports map[uint16]*port
}

type port struct {
	listener *net.TCPListener
	server   *http.Server
	// closed is closed once no more connections are accepted.
	closed chan struct{}
}

// connKey finds a health check's connection in its context.
type connKey struct{}

// NewServer serves the routes in a folder's journals. It listens on no port yet.
func NewServer(folder *os.Root) *Server {
	// Without an answer, the limit stays as it is.
	files := syscall.Rlimit{Cur: 2*maxConnections + spareFiles}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	// Each request has a connection to its backend too.
	slots := int(min(maxConnections, (max(files.Cur, 2*spareFiles)-spareFiles)/2))
	s := &Server{
		source:             newSource(folder),
		upstream:           newUpstream(),
		connections:        shares.New(slots),
		requests:           shares.New(slots),
		hashing:            make(chan struct{}, 1),
		defaultCertificate: sync.OnceValues(selfSigned),
		stallTimeout:       stallTimeout,
		ports:              map[uint16]*port{},
	}
	s.trustedProxies.Store(new([]netip.Prefix))
	return s
}

// Configure opens and closes ports as the settings say. It prefers a predecessor's sockets, which stay the caller's.
func (s *Server) Configure(settings routing.Settings, inherited []*os.File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trustedProxies.Store(&settings.TrustedProxies)
	var errs []error
	for number, wanted := range map[uint16]bool{
		routing.HTTPPort:        settings.ServesIngress(),
		routing.HTTPSPort:       settings.ServesIngress(),
		routing.HealthCheckPort: len(settings.HealthChecks()) > 0,
	} {
		switch open := s.ports[number]; {
		case wanted && open == nil && !s.draining.Load():
			listener, err := listen(netip.AddrPortFrom(routing.Address(), number), inherited)
			if err == nil {
				s.ports[number] = s.serve(number, listener)
			}
			errs = append(errs, err)
		case !wanted && open != nil:
			delete(s.ports, number)
			open.close()
			go open.shutDown(context.Background())
		}
	}
	return errors.Join(errs...)
}

func listen(address netip.AddrPort, inherited []*os.File) (*net.TCPListener, error) {
	open := func() (net.Listener, error) {
		return (&net.ListenConfig{Control: sockets.FreeBind}).Listen(context.Background(), "tcp4", address.String())
	}
	for _, socket := range inherited {
		if sockets.BoundTo(socket) == address {
			open = func() (net.Listener, error) { return net.FileListener(socket) }
		}
	}
	listener, err := open()
	if err != nil {
		return nil, fmt.Errorf("opening the helper's port %d: %w", address.Port(), err)
	}
	return listener.(*net.TCPListener), nil
}

func (s *Server) serve(number uint16, listener *net.TCPListener) *port {
	handler := s.serveSite
	server := &http.Server{
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		Protocols:         &http.Protocols{},
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams, WriteByteTimeout: s.stallTimeout},
		// Anybody could fill the journal with failed handshakes.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(number == routing.HTTPPort)
	var accepting net.Listener = shares.Listener{Listener: listener, Slots: s.connections}
	switch number {
	case routing.HTTPSPort:
		accepting = tls.NewListener(accepting, &tls.Config{GetCertificate: s.certificateFor, NextProtos: []string{"h2", "http/1.1"}})
	case routing.HealthCheckPort:
		handler = s.serveHealthCheck
		server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		}
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		// The server reads a body that nobody has wanted to its end.
		if request.ContentLength != 0 && request.ProtoMajor == 1 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.stallTimeout))
		}
		handler(w, request)
		// And it writes what is left in its buffer.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.stallTimeout))
	})
	p := &port{listener: listener, server: server, closed: make(chan struct{})}
	go func() {
		defer close(p.closed)
		// It ends when the listener is closed.
		_ = server.Serve(accepting)
	}()
	return p
}

func (s *Server) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if found := s.source.current().lookup(nameOf(hello.ServerName)).certificateFor(hello); found != nil {
		return found, nil
	}
	return s.defaultCertificate()
}

// Sockets are those that a successor takes over.
func (s *Server) Sockets() (all []syscall.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.ports {
		all = append(all, p.listener)
	}
	return all
}

// Failures lists the backends whose last request has failed, up to a number that fits in a message.
func (s *Server) Failures() (failures []routing.Failure) {
	const most = 200
	s.source.eachService(func(view names.View, found *service) {
		for _, b := range found.backends {
			if message := b.failure.Load(); message != nil && len(failures) < most {
				failures = append(failures, routing.Failure{View: view, Service: found.Key, Port: b.Number, Message: *message})
			}
		}
	})
	return failures
}
