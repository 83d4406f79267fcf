package apiserver

import (
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/sessions"
	"berth/controlplane/internal/bootstrap/pki"
)

const (
	// drainTimeout is how long a stop waits for requests. It does not wait for logs, exec and the like.
	drainTimeout = 3 * time.Second
	// flushTimeout lets the last answers reach their clients.
	flushTimeout = 100 * time.Millisecond
)

// stopSignal is closed when the server begins to stop.
type stopSignal chan struct{}

func (s stopSignal) ShuttingDown() <-chan struct{} { return s }

// Serve answers until the context ends, and closes the listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	// The library forgets systemd's socket once it has used it, so this comes first.
	if _, err := daemon.SdNotify(false, "STATUS=Serving at "+s.config.Addresses.Advertised()); err != nil {
		s.config.Log.Warn("cannot notify systemd", "error", err)
	}
	// Without a listener of its own, the library only starts its hooks and tells systemd that the server is ready.
	if _, _, err := s.front.PrepareRun().NonBlockingRunWithContext(ctx, 0); err != nil {
		return fmt.Errorf("starting the API server's hooks: %w", err)
	}
	defer s.custom.Close()
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	following.Go(func() { s.custom.Run(ctx) })
	following.Go(func() { s.queues.Run(ctx) })
	following.Go(func() { s.extensions.Run(ctx, s.directory) })
	following.Go(func() { s.config.NameBindings.Follow(ctx, s.config.Etcd.Watcher, s.dialBacks) })

	server := s.httpServer()
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	s.config.Log.Info("serving", "url", s.config.Addresses.Advertised())
	if s.config.OnServing != nil {
		s.config.OnServing()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	close(s.stopping)
	draining, drained := context.WithTimeout(context.Background(), drainTimeout)
	go func() {
		defer drained()
		s.front.NonLongRunningRequestWaitGroup.Wait()
	}()
	<-draining.Done()
	flushing, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if server.Shutdown(flushing) != nil {
		if err := server.Close(); err != nil {
			return fmt.Errorf("closing the API's connections: %w", err)
		}
	}
	return nil
}

func serviceNames() []string {
	return []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}
}

// serviceAddress is that of the Service kubernetes, if there is one.
func (s *Server) serviceAddress() []string {
	service, err := lookup.Get[*v1.Service](context.Background(), s.config.Registry, metav1.NamespaceDefault, "kubernetes", false)
	if err != nil || net.ParseIP(service.Spec.ClusterIP) == nil {
		return nil
	}
	return []string{service.Spec.ClusterIP}
}

func (s *Server) httpServer() *http.Server {
	certificates := s.config.Keys.Keys().Authority.Renewing(func() pki.Identity {
		return pki.Identity{
			Subject:  pkix.Name{CommonName: pki.ServerName},
			Hosts:    slices.Concat(s.config.Addresses.hosts(), serviceNames(), s.serviceAddress()),
			Lifetime: s.config.CertificateLifetime,
		}
	})
	return &http.Server{
		Handler: s.front.Handler,
		ConnContext: func(ctx context.Context, connection net.Conn) context.Context {
			return sessions.WithConnection(authn.CacheVerification(ctx, connection), connection)
		},
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS12,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				// A pod calls the Service's address, which the server never sees.
				for _, address := range s.serviceAddress() {
					if _, err := certificates.CertificateFor(address); err != nil {
						return nil, err
					}
				}
				// Without a host, any current certificate will do.
				called, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
				return certificates.CertificateFor(called)
			},
			// Each request verifies the client's certificate, as a connection can outlive it.
			ClientAuth: tls.RequestClientCert,
			// A resumed session would keep the certificates of the first.
			SessionTicketsDisabled: true,
		},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		// Pings free the watches of a node that vanished. A node has one for each ConfigMap and Secret.
		HTTP2:    &http.HTTP2Config{SendPingTimeout: time.Minute, PingTimeout: 30 * time.Second, MaxConcurrentStreams: 1000},
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}
}
