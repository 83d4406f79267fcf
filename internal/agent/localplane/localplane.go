// Package localplane runs the workloads, Services and claims of the node's own manifests, with the controllers that a cluster has.
//
// It takes no memory and no goroutine of its own until a manifest has such an object. From then on it works until the machine reboots.
package localplane

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane/store"
	"berth/internal/api/networking"
	"berth/internal/controller/ingresses/acme"
	"berth/internal/mailbox"
	"berth/internal/usage"
)

// Options are a Plane's settings and collaborators.
type Options struct {
	// Node has the name, the labels and the allocatable resources.
	Node v1.Node
	// Address is asked again after NodeChanged.
	Address func() netip.Addr
	// IngressState is too. It says whether the node serves Ingresses.
	IngressState func() networking.NodeState
	ACME         acme.Settings
	ServiceIPs   netip.Prefix
	Files        Files
	// Usage measures the node's pods, for their autoscalers.
	Usage usage.Source
	// Subscribe is called once with the empty store, and Started when it holds what is stored and what the manifests say.
	Subscribe func(*store.Store)
	Started   func()
	// Health is told why the state cannot be stored, or with nil that it has been. It reports whether that is a change.
	Health func(error) bool
	Log    *slog.Logger
}

// Plane implements podconfig.Local.
type Plane struct {
	options Options
	// applied is closed by the first Apply, and started once there is a controlPlane.
	applied, started chan struct{}
	markApplied      func()
	active           atomic.Pointer[controlPlane]
	changed          mailbox.Signal
	volumesChanged   mailbox.Signal
}

// New reads nothing.
func New(options Options) *Plane {
	p := &Plane{options: options, applied: make(chan struct{}), started: make(chan struct{}), changed: mailbox.NewSignal(), volumesChanged: mailbox.NewSignal()}
	p.markApplied = sync.OnceFunc(func() { close(p.applied) })
	return p
}

// Apply must not be called twice at once.
func (p *Plane) Apply(manifests desired.Manifests) {
	defer p.markApplied()
	if c := p.active.Load(); c != nil {
		c.apply(manifests)
		return
	}
	if len(manifests.Resources) == 0 && (mailbox.IsClosed(p.applied) || !p.options.Files.Exist()) {
		return
	}
	c := newControlPlane(p.options, p.changed)
	c.store.State.PersistentVolumes.Subscribe(func(_, _ *v1.PersistentVolume) { p.volumesChanged.Notify() })
	p.options.Subscribe(c.store)
	c.load()
	c.putNode()
	c.apply(manifests)
	// Without the stored pods, the first State would have the running ones removed.
	c.flush()
	p.active.Store(c)
	// A change since the last look found no one to tell.
	c.putNode()
	p.options.Started()
	close(p.started)
}

// State has the pods that the controllers have made.
func (p *Plane) State() desired.LocalState {
	if c := p.active.Load(); c != nil {
		return *c.published.Load()
	}
	return desired.LocalState{}
}

// Changed is ready when the State may have.
func (p *Plane) Changed() <-chan struct{} { return p.changed }

// NodeChanged says that the Address or the IngressState may have.
func (p *Plane) NodeChanged() {
	if c := p.active.Load(); c != nil {
		c.putNode()
	}
}

// Run works until ctx ends.
func (p *Plane) Run(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-p.started:
		p.active.Load().run(ctx)
	}
}
