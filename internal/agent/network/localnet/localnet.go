// Package localnet runs the network of the workloads in the node's own manifests: their Services and their DNS.
//
// It shares no range, table or name server with a cluster's network, so a node can join one at any time.
package localnet

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/ingress"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/routes"
	"berth/internal/agent/network/serviceproxy"
	"berth/internal/agent/network/services"
	"berth/internal/agent/podenv"
	"berth/internal/agent/watchdog"
	"berth/internal/controller/cache"
	"berth/internal/mailbox"
)

// Settings come from the flags.
type Settings struct {
	Pods, Services netip.Prefix
}

// NameServer is where the helper answers for the local Services, and behind them for the cluster's.
func NameServer() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{169, 254, 53, 54}), 10253)
}

// Options are a Network's settings and collaborators.
type Options struct {
	Settings
	Pod    *podnet.Network
	Routes *ingress.Routes
	Node   string
	// NodeIP is asked each time.
	NodeIP       func() string
	Domain       string
	DrainTimeout time.Duration
	Resync       time.Duration
	// ResolvConf is the node's resolver file.
	ResolvConf string
	Helper     services.NameServer
	// Health is told why Services do not work, or with nil that they do. It reports whether that has changed.
	Health func(error) bool
	// Changed is called when Awaited or the Surroundings have changed. It must not block.
	Changed func()
	Log     *slog.Logger
	Loops   *watchdog.Loops
}

// Network does nothing, and changes nothing on the machine, until it has something to Follow.
type Network struct {
	Options
	cache   *clustercache.Cache
	applied services.Gate
	rules   *services.Rules
	// wanted is closed by Start, and programmed and namesServed once the rules and the helper have been tried.
	wanted, programmed, namesServed chan struct{}
	// machineChanged says that the node's address or resolver file may have.
	machineChanged mailbox.Signal
	conflicts      atomic.Pointer[map[clustercache.Key]string]
}

// New starts nothing.
func New(options Options) *Network {
	n := &Network{
		Options:        options,
		cache:          clustercache.New(options.Node),
		wanted:         make(chan struct{}),
		programmed:     make(chan struct{}),
		namesServed:    make(chan struct{}),
		machineChanged: mailbox.NewSignal(),
	}
	n.rules = services.NewRules(services.RulesOptions{
		Scope:       serviceproxy.Local,
		Cache:       n.cache,
		Inputs:      n.ruleInputs,
		Tried:       n.closer(n.programmed),
		FlushRoutes: options.Routes.Flush,
		Applied:     &n.applied,
		Health:      options.Health,
		Resync:      options.Resync,
		Log:         options.Log,
		Loops:       options.Loops,
	})
	return n
}

func (n *Network) closer(reached chan struct{}) func() {
	return sync.OnceFunc(func() {
		close(reached)
		n.Changed()
	})
}

// Follow takes the Services, their endpoints and the Ingresses from a state that is yet to be filled.
func (n *Network) Follow(state *cache.State) {
	feed(state.Nodes, n.cache.NodeFeed(n.rules.Recheck))
	feed(state.Services, n.cache.ServiceFeed())
	state.EndpointSlices.Subscribe(func(_, now *discoveryv1.EndpointSlice) { n.openLoopback(now) })
	feed(state.EndpointSlices, n.cache.SliceFeed())
	n.Routes.FollowState(state)
}

func feed[T cache.Typed](table *cache.Table[T], to clustercache.Feed[T]) {
	table.Subscribe(func(old, now T) {
		var absent T
		if now != absent {
			to.Changed(now)
			return
		}
		// The revision that the rules must reach is that of the removal.
		last := old.DeepCopyObject().(T)
		last.SetResourceVersion(strconv.FormatUint(table.Version(), 10))
		to.Deleted(last)
	})
}

// openLoopback comes before the rules lead to the pods. A pod that has an address has its rules against loopback, too.
func (n *Network) openLoopback(slice *discoveryv1.EndpointSlice) {
	if slice == nil {
		return
	}
	for _, endpoint := range slice.Endpoints {
		if endpoint.TargetRef == nil || !clustercache.Routable(endpoint) {
			continue
		}
		if err := n.Pod.OpenLoopback(endpoint.TargetRef.UID); err != nil {
			n.Log.Warn("a Service's port may not answer on localhost", "error", err)
		}
	}
}

// Start is called once, when the state has been filled. From then on pods join the network, and wait for it.
func (n *Network) Start() {
	n.Pod.SetLocal(podnet.Local{Pods: n.Pods, DNS: NameServer().Addr()})
	close(n.wanted)
}

// Started reports whether Start has been called.
func (n *Network) Started() bool { return mailbox.IsClosed(n.wanted) }

// Run works until ctx ends, and leaves the rules in force.
func (n *Network) Run(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-n.wanted:
	}
	var running sync.WaitGroup
	defer running.Wait()
	// The rules that keep outsiders from the Services come before those that lead to them. The pod network reports their failure.
	_ = n.Pod.Check()
	n.anchor()
	running.Go(func() { n.rules.Run(ctx) })
	running.Go(func() { n.followConflicts(ctx) })
	running.Go(func() { n.Routes.Follow(ctx, n.cache, alwaysLive) })
	// The journal needs the helper's folder.
	n.configureNames(ctx, sync.OnceFunc(func() {
		running.Go(func() { services.KeepJournal(ctx, n.cache, n.Helper.Journal(), n.Log, alwaysLive) })
	}))
}

func alwaysLive() (services.Freshness, <-chan struct{}) { return services.Live, nil }

func (n *Network) anchor() {
	if err := routes.AnchorLocal(NameServer().Addr(), n.Pods, n.Services); err != nil {
		n.Log.Warn("pods may not reach their name server", "error", err)
	}
}

// Address is the node's, or on a machine without a network the one that it has for its pods.
func (n *Network) Address() netip.Addr {
	if address, err := netip.ParseAddr(n.NodeIP()); err == nil && address.Is4() && address.IsGlobalUnicast() {
		return address
	}
	return routes.Gateway(n.Pods)
}

func (n *Network) ruleInputs() (services.RuleInputs, <-chan struct{}) {
	return services.RuleInputs{
		Freshness:     services.Live,
		Node:          serviceproxy.Node{Name: n.Node, Zone: n.cache.Zone(), Scope: serviceproxy.Local, Loopback: n.Pod.BuiltIn(), Pods: n.Pods, DNS: NameServer()},
		NodeAddresses: new(sets.New(n.Address())),
	}, nil
}

// MachineChanged says that the node's address or resolver file may have. It never blocks.
func (n *Network) MachineChanged() {
	n.machineChanged.Notify()
	n.rules.Recheck()
}

// Awaited reports whether a pod must wait before it can start, and for what.
func (n *Network) Awaited() (message string, waiting bool) {
	switch {
	case !n.Started():
		return "", false
	case !mailbox.IsClosed(n.programmed):
		return "waiting for the node's rules for Services", true
	case !mailbox.IsClosed(n.namesServed):
		return "waiting for the helper to answer DNS", true
	}
	return "", false
}

// Surroundings are what a pod that starts now takes from the local Services. They are zero until the network works.
func (n *Network) Surroundings() podenv.Cluster {
	if !mailbox.IsClosed(n.programmed) || !mailbox.IsClosed(n.namesServed) {
		return podenv.Cluster{}
	}
	return podenv.Cluster{Domain: n.Domain, NameServers: []netip.Addr{NameServer().Addr()}, Services: n.cache.Services, Local: true}
}

// Dismantle removes all that a Network has left in the kernel.
func Dismantle() error { return errors.Join(serviceproxy.Local.Remove(), routes.RemoveLocal()) }
