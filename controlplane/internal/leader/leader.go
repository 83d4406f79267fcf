// Package leader runs the scheduler and the controllers, in one control plane at a time.
package leader

import (
	"context"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"berth/controlplane/internal/cluster"
	"berth/controlplane/internal/link"
	"berth/controlplane/internal/reconcile"
)

// LeaseName is that of the Lease in kube-system which names the leader.
const LeaseName = "berth-controlplane"

// A leader that cannot renew stops well before another may start.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = 2 * time.Second
)

// Config holds the settings of the election and of the controllers.
type Config struct {
	API    *rest.Config
	Stores link.Stores
	// Unopposed means that no other server can reach the store. There is then no election, and no Lease to write every few seconds.
	Unopposed bool
	// Identity must stay the same across a restart, so that a lone control plane need not wait for its own lease to end.
	Identity string
	Settings
	Log *slog.Logger
}

// Run stands for election, again and again, until ctx ends.
func Run(ctx context.Context, config Config) error {
	if config.Unopposed {
		return lead(ctx, config)
	}
	leases, err := coordinationv1.NewForConfig(config.API)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := serveTerm(ctx, config, leases); err != nil {
			return err
		}
	}
	return nil
}

func serveTerm(ctx context.Context, config Config, leases coordinationv1.LeasesGetter) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: LeaseName}, Client: leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: config.Identity},
		},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { elected <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var campaign sync.WaitGroup
	defer campaign.Wait()
	defer cancel()
	campaign.Go(func() { elector.Run(ctx) })
	select {
	case term := <-elected:
		config.Log.Info("leading: the scheduler and the controllers run here")
		defer config.Log.Info("no longer leading")
		return lead(term, config)
	case <-ctx.Done():
		return nil
	}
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
	state := cluster.NewState()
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
