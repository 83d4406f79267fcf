// Package manager runs controllers on a Client: it keeps their cache current, and sends their writes and Events.
// It needs no API server, so either program can use it.
package manager

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"berth/internal/api/catalog"
	"berth/internal/controller/autoscalers"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/mailbox"
)

// The concurrency limits are for all controllers together, so that under load they delay no other request for long.
// Creates have the lesser share, as each brings more work after it.
const (
	maxConcurrentCreates = 8
	maxConcurrentWrites  = 16
)

// Config is what a Manager needs.
type Config struct {
	Catalog *catalog.Catalog
	// SyncCatalog has it catch up with the store. It and Scales are nil where there are no custom resources.
	SyncCatalog func(context.Context) error
	Scales      autoscalers.Scales
	Client      Client
	// Recorder returns that of a controller.
	Recorder func(controller string) Recorder
	Log      *slog.Logger
}

// Runnable has subscribed to the state when it is made. Run is called once the state is filled, or ctx has ended.
type Runnable interface{ Run(ctx context.Context) }

// Manager runs once, from an empty state.
type Manager struct {
	State *cache.State

	config Config
	// snapshot is the one that the state's tables follow.
	snapshot        *catalog.Snapshot
	creates, writes *semaphore.Weighted
	runnables       []Runnable
	loops           []*reconcile.Loop[cache.Key]
	// waiting are those that start with the first object of their kind. used says that one may have come.
	waiting map[cache.Kind]Runnable
	used    mailbox.Signal
}

// New returns a Manager without controllers.
func New(config Config) *Manager {
	snapshot := config.Catalog.Snapshot()
	return &Manager{
		State:    cache.NewState(snapshot),
		config:   config,
		snapshot: snapshot,
		creates:  semaphore.NewWeighted(maxConcurrentCreates),
		writes:   semaphore.NewWeighted(maxConcurrentWrites),
		waiting:  map[cache.Kind]Runnable{},
		used:     mailbox.NewSignal(),
	}
}

// Syncer returns one whose Events name a controller as their source.
func (m *Manager) Syncer(name string) reconcile.Syncer {
	return reconcile.Syncer{State: m.State, Env: env{Manager: m, recorder: m.config.Recorder(name)}}
}

// Log returns a controller's log.
func (m *Manager) Log(name string) *slog.Logger { return m.config.Log.With("controller", name) }

// Add must be called before Run. The name is the one that the controller's Events have in Kubernetes.
func (m *Manager) Add(name string, controller reconcile.Controller) {
	loop := reconcile.NewLoop(controller, m.Syncer(name), m.Log(name))
	m.loops = append(m.loops, loop)
	m.AddRunnable(loop)
}

// RetryRefusedIn is for a change that may let a namespace's refused writes through, which then need not wait out their back-off.
func (m *Manager) RetryRefusedIn(namespace string) {
	for _, loop := range m.loops {
		loop.RetryRefused(func(key cache.Key) bool { return key.Namespace == namespace })
	}
}

// RetryRefused is RetryRefusedIn for the whole cluster.
func (m *Manager) RetryRefused() {
	for _, loop := range m.loops {
		loop.RetryRefused(func(cache.Key) bool { return true })
	}
}

// AddRunnable is Add for a controller that has loops of its own.
func (m *Manager) AddRunnable(runnable Runnable) { m.runnables = append(m.runnables, runnable) }

// AddOnFirstUse is AddRunnable for one that need not run until a table has had an object.
func (m *Manager) AddOnFirstUse(kind cache.Kind, runnable Runnable) {
	m.waiting[kind] = runnable
	kind.Observe(func(_, _ cache.Object) { m.used.Notify() })
}

// RunControllers works until ctx ends. It is for a caller that has filled the state, and keeps it current.
func (m *Manager) RunControllers(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, runnable := range m.runnables {
		running.Go(func() { runnable.Run(ctx) })
	}
	for len(m.waiting) > 0 {
		select {
		case <-ctx.Done():
			return
		case <-m.used:
		}
		for kind, runnable := range m.waiting {
			if len(kind.Objects()) > 0 {
				delete(m.waiting, kind)
				running.Go(func() { runnable.Run(ctx) })
			}
		}
	}
}

// Run fills the state and starts the controllers. It follows the source and the catalogue until ctx ends.
func (m *Manager) Run(ctx context.Context, source Source) {
	var running, listing sync.WaitGroup
	defer running.Wait()
	stopReflector := map[cache.Kind]context.CancelFunc{}
	startReflector := func(kind cache.Kind, listed func()) {
		if kind.Resource().Deleted {
			return
		}
		ctx, stop := context.WithCancel(ctx)
		stopReflector[kind] = stop
		running.Go(func() {
			defer listed()
			reflector{client: source, kind: kind, log: m.config.Log}.run(ctx, listed)
		})
	}

	for _, kind := range m.State.Kinds() {
		// Only the garbage collector reads a table of metadata, and it has the store confirm what it finds there.
		if kind.Resource().MetadataOnly {
			startReflector(kind, func() {})
			continue
		}
		listing.Add(1)
		startReflector(kind, sync.OnceFunc(listing.Done))
	}
	listing.Wait()
	// A loop whose ctx has ended still has a queue to shut down.
	running.Go(func() { m.RunControllers(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.snapshot.Outdated():
		}
		m.snapshot = m.config.Catalog.Snapshot()
		for _, kind := range m.State.SetResources(m.snapshot) {
			startReflector(kind, func() {})
		}
		for kind, stop := range stopReflector {
			if kind.Removed() {
				stop()
				delete(stopReflector, kind)
			}
		}
	}
}
