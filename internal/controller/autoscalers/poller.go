package autoscalers

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/mailbox"
	"berth/internal/usage"
)

// DefaultPeriod is Kubernetes'.
const DefaultPeriod = 15 * time.Second

const scaleReadsAtOnce = 16

// Config says how the pods are measured.
type Config struct {
	Source usage.Source
	// Scales is nil where there are no custom resources.
	Scales Scales
	// Period is the time between two measurements.
	Period time.Duration
}

// Poller runs the controller. It asks only the nodes that have an autoscaler's pods, and has no timer while there is no autoscaler.
type Poller struct {
	config     Config
	controller *controller
	syncer     reconcile.Syncer
	log        *slog.Logger

	// edited are the autoscalers that need not wait for the period's end.
	mu      sync.Mutex
	edited  sets.Set[cache.Key]
	changed mailbox.Signal
}

// NewPoller subscribes to the state, so it must be called before that is filled.
func NewPoller(config Config, resources *catalog.Catalog, syncer reconcile.Syncer, log *slog.Logger) *Poller {
	state := syncer.State
	p := &Poller{config: config, controller: newController(state, resources), syncer: syncer, log: log, edited: sets.New[cache.Key](), changed: mailbox.NewSignal()}
	state.HorizontalPodAutoscalers.Subscribe(func(old, now *v2.HorizontalPodAutoscaler) {
		if old != nil && (now == nil || now.UID != old.UID) {
			p.controller.forget(old.UID)
		}
		if now != nil && (old == nil || now.UID != old.UID || !equality.Semantic.DeepEqual(old.Spec, now.Spec)) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.edited.Insert(cache.KeyOf(now))
			p.changed.Notify()
		}
	})
	return p
}

// Run works until ctx ends.
func (p *Poller) Run(ctx context.Context) {
	loop := reconcile.NewLoop(reconcile.Controller(p.controller), p.syncer, p.log)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { loop.Run(ctx) })
	table := p.syncer.State.HorizontalPodAutoscalers
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.changed:
			p.measure(ctx, p.takeEdited())
		case <-due:
			due = nil
			p.measure(ctx, table.All())
		}
		if due == nil && len(table.All()) > 0 {
			due = time.After(p.config.Period)
		}
	}
}

func (p *Poller) takeEdited() (autoscalers []*v2.HorizontalPodAutoscaler) {
	p.mu.Lock()
	keys := p.edited
	p.edited = sets.New[cache.Key]()
	p.mu.Unlock()
	for key := range keys {
		if autoscaler := p.syncer.State.HorizontalPodAutoscalers.Get(key); autoscaler != nil {
			autoscalers = append(autoscalers, autoscaler)
		}
	}
	return autoscalers
}

// measure asks each node once, however many of the autoscalers have pods on it.
func (p *Poller) measure(ctx context.Context, autoscalers []*v2.HorizontalPodAutoscaler) {
	var reads errgroup.Group
	reads.SetLimit(scaleReadsAtOnce)
	for _, autoscaler := range autoscalers {
		reads.Go(func() error {
			p.readScale(ctx, autoscaler)
			return nil
		})
	}
	_ = reads.Wait()
	nodes := sets.New[string]()
	for _, autoscaler := range autoscalers {
		if scaled, err := p.controller.targetOf(autoscaler); err == nil {
			for _, pod := range p.controller.podsOf(scaled) {
				nodes.Insert(pod.Spec.NodeName)
			}
		}
	}
	reports := p.config.Source.Gather(ctx, nodes.Delete("").UnsortedList())
	for _, autoscaler := range autoscalers {
		key := cache.KeyOf(autoscaler)
		p.controller.setReports(autoscaler, reports)
		// Its deletion may have come during the measurement.
		if current := p.syncer.State.HorizontalPodAutoscalers.Get(key); current == nil || current.UID != autoscaler.UID {
			p.controller.forget(autoscaler.UID)
		}
		p.controller.enqueue(key)
	}
}
