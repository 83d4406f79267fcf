package aggregator

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"berth/controlplane/internal/apiserver/discovery"
	"berth/internal/api/apifield"
	"berth/internal/api/apiregistration"
	"berth/internal/backoff"
	"berth/internal/mailbox"
)

// checkPeriod is for a server that answers and whose endpoints stay the same.
const checkPeriod = 30 * time.Second

// backend serves one spec of an APIService.
type backend struct {
	config    Config
	service   *v1.APIService
	client    *client
	directory *discovery.Directory
	// stop returns when the backend no longer publishes anything.
	stop func()

	// checked is closed when latest has been set.
	checked chan struct{}
	latest  atomic.Pointer[observation]
	recheck mailbox.Signal
}

// observation is the result of a check.
type observation struct {
	// failure is nil for a server that is available.
	failure *failure
	// resources are those of the last check that passed.
	resources []apidiscoveryv2.APIResourceDiscovery
}

func (a *Aggregator) startBackend(ctx context.Context, service *v1.APIService, directory *discovery.Directory, running *sync.WaitGroup) *backend {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	b := &backend{config: a.config, service: service, client: newClient(a.config, service), directory: directory, checked: make(chan struct{}), recheck: mailbox.NewSignal()}
	b.stop = func() {
		cancel()
		<-ended
	}
	target := service.Spec.Service
	running.Go(func() {
		a.follow(ctx, &discoveryv1.EndpointSlice{}, target.Namespace, labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: target.Name}), b.recheck.Notify)
	})
	running.Go(func() {
		defer close(ended)
		b.run(ctx)
	})
	return b
}

func (b *backend) run(ctx context.Context) {
	defer b.client.transport.CloseIdleConnections()
	var documents documents
	for failures := 0; ; {
		changed := b.observe(ctx)
		if ctx.Err() != nil {
			return
		}
		now := b.latest.Load()
		if changed {
			b.publish(now, documents)
		}
		err := b.report(ctx, now)
		if err != nil && ctx.Err() == nil && failures == 0 {
			b.config.Log.Warn("cannot record the state of an APIService yet", "name", b.service.Name, "error", err)
		}
		if now.failure == nil && b.isListed() && documents.refresh(ctx, b.client, nameOf(b.service)) {
			b.publish(now, documents)
		}
		wait := checkPeriod
		if now.failure != nil || err != nil {
			failures++
			wait = backoff.Policy{Start: 100 * time.Millisecond, Max: 10 * time.Second}.Delay(failures)
		} else {
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-b.recheck:
		case <-time.After(wait):
		}
	}
}

// observe makes a check, and returns whether discovery has changed.
func (b *backend) observe(ctx context.Context) (changed bool) {
	resources, failed := b.check(ctx)
	last := b.latest.Load()
	if last == nil {
		b.latest.Store(&observation{failure: failed, resources: resources})
		close(b.checked)
		return true
	}
	// A check that was cut short says nothing about the server.
	if ctx.Err() != nil {
		return false
	}
	if failed != nil {
		resources = last.resources
	}
	b.latest.Store(&observation{failure: failed, resources: resources})
	return (failed == nil) != (last.failure == nil) || !apifield.Equal(resources, last.resources)
}

// observed waits for the first check.
func (b *backend) observed() *observation {
	<-b.checked
	return b.latest.Load()
}

// isListed is false for the built-in API that can be taken over. It keeps its own entries in discovery and OpenAPI.
func (b *backend) isListed() bool { return b.service.Spec.Group != apiregistration.MetricsGroup }

func (b *backend) publish(now *observation, documents documents) {
	if !b.isListed() {
		return
	}
	api := &discovery.API{
		GroupVersion:    nameOf(b.service),
		GroupPriority:   int(b.service.Spec.GroupPriorityMinimum),
		VersionPriority: int(b.service.Spec.VersionPriority),
		Resources:       now.resources,
		Stale:           now.failure != nil,
	}
	documents.addTo(api)
	b.directory.Set(aggregated.AggregatorSource, api)
}

func (b *backend) withdraw() {
	if b.isListed() {
		b.directory.Remove(aggregated.AggregatorSource, nameOf(b.service))
	}
}
