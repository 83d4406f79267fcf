// Package leader runs the scheduler and the controllers, in one control plane at a time.
package leader

import (
	"context"
	"log/slog"
	"sync"

	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"berth/controlplane/internal/controllers/link"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// Config holds the settings of the election and of the controllers.
type Config struct {
	API    *rest.Config
	Stores link.Stores
	Etcd   *etcd.Client
	// Identity must stay the same across a restart, so that a lone control plane need not wait for its own lease to end.
	Identity string
	Settings
	Log *slog.Logger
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
	core, err := corev1.NewForConfig(config.API)
	if err != nil {
		return err
	}
	names, err := metadata.NewForConfig(config.API)
	if err != nil {
		return err
	}
	state := cache.NewState()
	api := link.New(ctx, link.Clients{
		REST: core.RESTClient(), Scheme: scheme.Scheme, Metadata: names, Stores: config.Stores,
		Events: link.DirectEvents(ctx, config.Stores, &corev1.EventSinkImpl{Interface: core.Events("")}),
	}, state)
	loops := newLoops(state, config.Settings, func(name string) (reconcile.Syncer, *slog.Logger) {
		return reconcile.Syncer{State: state, Env: api.As(name)}, config.Log.With("controller", name)
	})
	var running sync.WaitGroup
	defer running.Wait()
	start := sync.OnceFunc(func() {
		for _, loop := range loops {
			running.Go(func() { loop.Run(ctx) })
		}
	})
	// A loop that never got to work still has a queue to shut down.
	defer start()
	api.Follow(ctx, config.Log, start)
	return nil
}
