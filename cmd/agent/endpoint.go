package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"berth/cmd/agent/internal/access"
	"berth/internal/desired"
	"berth/status"
)

// statusRoutes are served on the status endpoint, and to the control plane on the TLS port.
func (a *agent) statusRoutes(pods access.Pods, sources func() []desired.SourceReport) http.Handler {
	return status.Endpoint{Store: pods.Store, Node: a.node, NodeIP: a.findIP, Sources: sources, Metrics: a.metrics.Registry}.Handler()
}

func (a *agent) serveStatus(ctx context.Context, listener net.Listener, routes http.Handler) error {
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
