package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"berth/status/httpapi"
	"berth/status/stats"
	"berth/status/workloads"
)

func (a *agent) newCollector() *stats.Collector {
	layout := podLayout(a.Root)
	layout.PodLogsDir = a.PodLogsDir
	return stats.New(stats.Options{
		Node:      a.NodeName,
		InCluster: a.client != nil,
		Layout:    layout,
		Store:     a.status,
		Runtime:   a.runtime,
		AwaitPods: a.manager.AwaitPods,
		Volumes:   a.volumes.Monitor.Reports,
		Probes:    &a.metrics.Probes,
	})
}

// statusRoutes are served on the status endpoint, and to the control plane on the TLS port.
func (a *agent) statusRoutes(reporter workloads.Reporter) http.Handler {
	return httpapi.Endpoint{
		Store:     a.status,
		Node:      a.node,
		NodeIP:    a.address.String,
		Sources:   reporter.Sources,
		Workloads: reporter,
		Volumes:   a.volumes.Monitor.Reports,
		Metrics:   a.metrics.Registry,
		Stats:     a.stats,

		CheckRuntime: a.manager.CheckRuntime,
		AwaitPods:    a.manager.AwaitPods,
	}.Handler()
}

func (a *agent) serveStatus(ctx context.Context, listener net.Listener, routes http.Handler) error {
	if a.Profiling {
		routes = httpapi.WithProfiles(routes)
	}
	// Without a host name, the other names still serve.
	hostname, _ := os.Hostname()
	names := append([]string{a.NodeName, hostname, a.StatusAddr}, a.StatusHosts...)
	server := &http.Server{
		Handler:           httpapi.OnlyAs(names, routes),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving HTTP: %w", err)
	}
	return nil
}
