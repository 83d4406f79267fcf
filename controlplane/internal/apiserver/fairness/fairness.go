// Package fairness shares the server among its clients, as the FlowSchemas and PriorityLevelConfigurations say.
// The queues are the library's. This package feeds it from the watch caches, and keeps the built-in objects.
package fairness

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	work "k8s.io/apiserver/pkg/util/flowcontrol/request"

	"berth/controlplane/internal/apiserver/registry"
)

const (
	// serverSeats are divided among the levels by their shares. A built-in share comes to two seats.
	serverSeats = 500
	// listSeats are what a list takes, where its level allows a request that many.
	listSeats = 4
	// maxWait is for a watch. Another request waits for a quarter of its timeout, which by default is the same.
	maxWait = 15 * time.Second
)

// Controller admits, queues and rejects requests.
type Controller struct {
	stores          *registry.Registry
	direct          registry.Direct
	log             *slog.Logger
	schemas, levels *informer
	queues          flowcontrol.Interface
}

// New returns a controller that knows only the mandatory objects until it runs.
func New(stores *registry.Registry, direct registry.Direct, log *slog.Logger) *Controller {
	c := &Controller{stores: stores, direct: direct, log: log, schemas: &informer{}, levels: &informer{}}
	c.queues = flowcontrol.New(factory{controller: c}, statusClient{direct: direct}, serverSeats)
	return c
}

// Filter makes each request wait for its seats. A watch holds them until it has sent its initial events, and other long requests take none.
func (c *Controller) Filter(next http.Handler, isLongRunning request.LongRunningRequestCheck, isPassedOn func(*http.Request) bool) http.Handler {
	return noticeStalls(filters.WithPriorityAndFairness(next, isLongRunning, yielding{c.queues}, c.estimateWork, maxWait), isPassedOn)
}

// estimateWork goes by the verb alone. The library's estimate needs each resource's size, for which it polls etcd.
func (c *Controller) estimateWork(r *http.Request, _, level string) work.WorkEstimate {
	if info, found := request.RequestInfoFrom(r.Context()); found && info.Verb == "list" && info.Name == "" {
		return work.WorkEstimate{InitialSeats: max(1, min(listSeats, c.queues.GetMaxSeats(level)))}
	}
	return work.WorkEstimate{InitialSeats: 1}
}

// InstallDebugRoutes serves the state of the queues under /debug/api_priority_and_fairness.
func (c *Controller) InstallDebugRoutes(routes *mux.PathRecorderMux) { c.queues.Install(routes) }

// Run follows the stored objects until the context ends.
func (c *Controller) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var tasks sync.WaitGroup
	tasks.Go(func() { c.schemas.follow(ctx, c.direct, schemasResource, changed) })
	tasks.Go(func() { c.levels.follow(ctx, c.direct, levelsResource, changed) })
	tasks.Go(func() { c.keepBuiltIns(ctx, changed) })
	// It fails only if it is stopped before it has begun.
	_ = c.queues.Run(ctx.Done())
	tasks.Wait()
}
