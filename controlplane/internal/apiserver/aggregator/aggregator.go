// Package aggregator passes the requests for an APIService's group and version on to its extension API server.
// Each server of the control plane checks those for itself.
package aggregator

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"berth/controlplane/internal/apiserver/discovery"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/services"
	"berth/internal/api/apifield"
	"berth/internal/backoff"
)

const watchAgainAfter = 250 * time.Millisecond

// Config is what an Aggregator needs.
type Config struct {
	Registry *registry.Registry
	Writer   registry.Direct
	Services services.Dialer
	Identity *Identity
	Log      *slog.Logger
}

// Aggregator has a backend for each APIService.
type Aggregator struct {
	config Config
	// loaded is closed once backends has those that were stored at the start.
	loaded   chan struct{}
	backends atomic.Pointer[map[schema.GroupVersion]*backend]
}

// New returns one that holds requests back until it runs.
func New(config Config) *Aggregator {
	a := &Aggregator{config: config, loaded: make(chan struct{})}
	a.backends.Store(&map[schema.GroupVersion]*backend{})
	return a
}

// Run follows the APIServices and publishes them in the directory, until ctx ends.
func (a *Aggregator) Run(ctx context.Context, directory *discovery.Directory) {
	var running sync.WaitGroup
	defer running.Wait()
	update := func() {
		if err := a.update(ctx, directory, &running); err != nil && ctx.Err() == nil {
			a.config.Log.Warn("cannot read the APIServices", "error", err)
		}
	}
	update()
	close(a.loaded)
	a.follow(ctx, &v1.APIService{}, "", labels.Everything(), update)
}

// follow calls changed for each event, and at the start of each watch, as it may have missed some.
func (a *Aggregator) follow(ctx context.Context, like runtime.Object, namespace string, selector labels.Selector, changed func()) {
	for {
		// It fails only while the cache fills again.
		if stream, err := a.config.Registry.WatchSelected(ctx, like, namespace, selector); err == nil {
			changed()
			for range stream.ResultChan() {
				changed()
			}
			stream.Stop()
		}
		if backoff.Wait(ctx, watchAgainAfter) != nil {
			return
		}
	}
}

func (a *Aggregator) update(ctx context.Context, directory *discovery.Directory, running *sync.WaitGroup) error {
	stored, err := lookup.List[*v1.APIService](ctx, a.config.Registry, "", false)
	if err != nil {
		return err
	}
	gone := maps.Clone(*a.backends.Load())
	now := map[schema.GroupVersion]*backend{}
	for _, service := range stored {
		name := nameOf(service)
		last := gone[name]
		delete(gone, name)
		if last != nil && last.service.UID == service.UID && apifield.Equal(last.service.Spec, service.Spec) {
			now[name] = last
			continue
		}
		if last != nil {
			last.stop()
		}
		now[name] = a.startBackend(ctx, service, directory, running)
	}
	a.backends.Store(&now)
	for _, removed := range gone {
		removed.stop()
		removed.withdraw()
	}
	return nil
}

// backendOf returns nil for an API that has no APIService.
func (a *Aggregator) backendOf(name schema.GroupVersion) *backend {
	<-a.loaded
	return (*a.backends.Load())[name]
}

func nameOf(service *v1.APIService) schema.GroupVersion {
	return schema.GroupVersion{Group: service.Spec.Group, Version: service.Spec.Version}
}
