package ingress

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/services"
	"berth/internal/api/networking"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
	"berth/internal/mailbox"
)

// Helper is the node's.
type Helper interface {
	// Prepare makes the folder of the journals.
	Prepare() error
	RoutesJournal(names.View) *routing.Journal
	// IngressSettings are the last that any run of the agent has set. The helper has taken them once applied is set, unless it says why not.
	IngressSettings() (settings routing.Settings, applied bool, refusal error)
	SetIngress(routing.Settings) error
	// IngressAnswered is ready when the helper has taken or refused settings.
	IngressAnswered() <-chan struct{}
	IngressFailures(context.Context) []routing.Failure
}

// PortsOptions are the settings and collaborators of Ports.
type PortsOptions struct {
	Helper Helper
	// InCluster is false for a node that has no such view, whatever an earlier run has left.
	InCluster      bool
	TrustedProxies []netip.Prefix
	// IsHostPort reports whether a pod has a TCP port of the node.
	IsHostPort func(port uint16) bool
	// Changed is called when the State has.
	Changed func()
	Log     *slog.Logger
}

// Ports leads ports of the node to the helper, for as long as a view needs them.
type Ports struct {
	PortsOptions
	recheck, rewrite mailbox.Signal

	// state is nil until Run has looked.
	state atomic.Pointer[networking.NodeState]

	// mu makes one change of the settings or the kernel at a time.
	mu     sync.Mutex
	caches map[names.View]*clustercache.Cache
}

// NewPorts starts nothing.
func NewPorts(options PortsOptions) *Ports {
	return &Ports{PortsOptions: options, recheck: mailbox.NewSignal(), rewrite: mailbox.NewSignal(), caches: map[names.View]*clustercache.Cache{}}
}

// State is zero while there is no Ingress.
func (p *Ports) State() (state networking.NodeState, looked bool) {
	found := p.state.Load()
	return ptr.Deref(found, state), found != nil
}

func (p *Ports) watchServices(view names.View, cache *clustercache.Cache) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.caches[view] = cache
}

func (p *Ports) setNeeds(view names.View, needs routing.Needs) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, _, _ := p.Helper.IngressSettings()
	settings := before
	settings.TrustedProxies = p.TrustedProxies
	if view == names.Local {
		settings.Local = needs
	} else {
		settings.Cluster = needs
	}
	if !settings.Listens() {
		settings = routing.Settings{}
	}
	if reflect.DeepEqual(settings, before) {
		return nil
	}
	// The kernel comes first. An agent that is killed in between would not know of the rules at its next start.
	if !settings.Listens() {
		if err := removeFromKernel(); err != nil {
			return err
		}
	}
	defer p.recheck.Notify()
	return p.Helper.SetIngress(settings)
}

func (p *Ports) withdraw(view names.View) error {
	if journal := p.Helper.RoutesJournal(view); journal.Exists() {
		defer journal.Close()
		if err := journal.Rewrite(nil); err != nil {
			return err
		}
	}
	return p.setNeeds(view, routing.Needs{})
}

// Dismantle leaves the kernel alone unless this agent has used the ports, as another on the machine may.
func (p *Ports) Dismantle() error {
	if settings, _, _ := p.Helper.IngressSettings(); settings.Listens() {
		return removeFromKernel()
	}
	return nil
}

// Run works until ctx ends, and leaves the rules in force.
func (p *Ports) Run(ctx context.Context) {
	if !p.InCluster {
		if err := p.withdraw(names.Cluster); err != nil {
			p.Log.Warn("cannot end the Ingresses of the cluster that the node has left", "error", err)
		}
	}
	for ctx.Err() == nil {
		p.keepOpen(ctx)
		select {
		case <-ctx.Done():
		case <-p.recheck:
		}
	}
}

// keeper is the state of keepOpen.
type keeper struct {
	written firewall.Contents
	holders listeners.Holders
}

// keepOpen returns once no port is needed.
func (p *Ports) keepOpen(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watch := sync.OnceFunc(func() { watching.Go(func() { p.watchFirewall(ctx) }) })
	for k := (&keeper{}); ctx.Err() == nil; {
		state, needed := p.sync(k)
		wait := listeners.PollEvery
		if state != nil {
			p.setState(*state)
		}
		if state != nil && state.Problem == "" {
			wait = listeners.LookForNewEvery
		}
		if !needed {
			return
		}
		watch()
		select {
		case <-ctx.Done():
		case <-p.rewrite:
			k.written = firewall.Contents{}
		case <-p.recheck:
		case <-p.Helper.IngressAnswered():
		case <-time.After(wait):
		}
	}
}

func (p *Ports) watchFirewall(ctx context.Context) {
	services.KeepUp(ctx, p.Log, "cannot watch the firewall", func() error {
		return table().WatchLosses(ctx, p.recheck.Notify, p.rewrite.Notify)
	})
}

// sync returns no state while the helper has yet to answer.
func (p *Ports) sync(k *keeper) (_ *networking.NodeState, needed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	settings, applied, err := p.Helper.IngressSettings()
	if !settings.Listens() {
		return &networking.NodeState{}, false
	}
	// Without the list, only the node's own connections miss a listener.
	sockets, _ := listeners.ListTCP()
	if err == nil {
		err = k.ensure(contents(forwardingsOf(settings), sockets))
	}
	var state networking.NodeState
	switch {
	case err != nil:
		state.Problem = "ports 80 and 443 are not served: " + err.Error()
	case !applied:
		return nil, true
	case settings.ServesIngress():
		state, k.holders = p.lookForHolders(sockets, k.holders)
	}
	return &state, true
}

func (k *keeper) ensure(wanted firewall.Contents) error {
	if err := addRoute(); err != nil {
		return err
	}
	if wanted.Equal(k.written) && wanted.Present() {
		return nil
	}
	k.written = firewall.Contents{}
	if err := wanted.Write(); err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", table().Name, err)
	}
	k.written = wanted
	return nil
}

func (p *Ports) setState(state networking.NodeState) {
	if before := p.state.Swap(&state); before != nil && *before == state {
		return
	}
	if state.Problem != "" {
		p.Log.Warn("the Ingress does not have all of its ports", "problem", state.Problem)
	}
	p.Changed()
}
