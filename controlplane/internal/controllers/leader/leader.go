// Package leader runs the scheduler and the controllers, in one control plane at a time.
package leader

import (
	"context"
	"log/slog"

	"k8s.io/client-go/rest"

	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/controllers/loopback"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
	"berth/internal/controller/ingresses"
	"berth/internal/controller/ingresses/acme"
	"berth/internal/controller/manager"
)

// Config holds the settings of the election and of the controllers.
type Config struct {
	API     *rest.Config
	Direct  registry.Direct
	Catalog *catalog.Catalog
	// SyncCatalog has it catch up with what other servers know.
	SyncCatalog func(context.Context) error
	Etcd        *etcd.Client
	// Identity must stay the same across a restart, so that a lone control plane need not wait for its own lease to end.
	Identity string
	Settings
	ACME acme.Settings
	Log  *slog.Logger
}

// Run leads whenever it is this server's turn, until ctx ends. The API must be served until it has returned.
func Run(ctx context.Context, config Config) error {
	// No other server can reach an embedded store, so there is no Lease to write every few seconds.
	if config.Etcd.Embedded {
		return lead(ctx, config)
	}
	return campaign(ctx, config)
}

// lead starts from an empty state, so nothing of an earlier term is left.
func lead(ctx context.Context, config Config) error {
	client, err := loopback.New(config.Direct, config.API)
	if err != nil {
		return err
	}
	m := manager.New(manager.Config{Catalog: config.Catalog, SyncCatalog: config.SyncCatalog, Scales: client, Client: client, Recorder: recorders(ctx, client.Events(ctx)), Log: config.Log})
	addAccessControllers(m, config.Catalog.Snapshot(), config.Settings)
	m.AddWorkloadControllers()
	m.AddAutoscaler(config.Autoscaler)
	m.AddIngresses(ingresses.Config{ACME: config.ACME, SaveSecret: m.SaveSecret})
	addClusterControllers(m, config.Settings)
	m.Run(ctx, client)
	return nil
}
