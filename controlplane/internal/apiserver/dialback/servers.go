package dialback

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/trust"
	"berth/internal/upgrade"
)

// serverTimeout is for a connection to another server, and again for its handshake.
const serverTimeout = 3 * time.Second

// serverError says that another server could not be asked.
type serverError struct{ cause error }

func (e serverError) Error() string { return "cannot ask another server: " + e.cause.Error() }

func serverTransport(config Config) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: serverTimeout}).DialContext,
		TLSHandshakeTimeout: serverTimeout,
		// A server that has answered that it lacks a node is soon asked about the next.
		IdleConnTimeout: 30 * time.Second,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS12,
			RootCAs:    config.CA,
			// Every server's certificate has this name, whichever address leads to it.
			ServerName:           "kubernetes",
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return config.ClientCertificate() },
			VerifyConnection:     pki.VerifyServer,
		},
	}
}

// askOtherServers returns the connection of the first that upgrades a POST to the path.
func (h *Hub) askOtherServers(ctx context.Context, path string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout+serverTimeout)
	defer cancel()
	servers, err := h.config.OtherServers(ctx)
	if err != nil {
		return nil, serverError{err}
	}
	if len(servers) == 0 {
		return nil, errNotConnected
	}
	var attempts []attempt
	for _, server := range servers {
		attempts = append(attempts, func(ctx context.Context) (net.Conn, error) { return h.askServer(ctx, "https://"+server+path) })
	}
	return first(ctx, 0, attempts...)
}

func (h *Hub) askServer(ctx context.Context, url string) (net.Conn, error) {
	conn, err := upgrade.Dial(ctx, h.toServers, url, trust.DialBackProtocol)
	refusal, _ := errors.AsType[upgrade.Refusal](err)
	switch {
	case err == nil:
		return conn, nil
	case refusal.Code == http.StatusNotFound:
		return nil, errNotConnected
	case refusal.Code == http.StatusGatewayTimeout, ctx.Err() != nil:
		// A server that is down, or lacks the node, says so sooner.
		return nil, errNoDialBack
	}
	return nil, serverError{err}
}
