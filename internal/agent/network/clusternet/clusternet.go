// Package clusternet does a node's part of the cluster's network: routes, Services and DNS.
package clusternet

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/ingress"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policies"
	"berth/internal/agent/network/routes"
	"berth/internal/agent/network/serviceproxy"
	"berth/internal/agent/network/services"
	"berth/internal/agent/network/wireguard"
	"berth/internal/agent/podenv"
	"berth/internal/agent/watchdog"
	"berth/internal/api/heldports"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/internal/trust"
)

// Options are a Member's settings and collaborators.
type Options struct {
	Settings
	Client    *apiclient.Client
	Network   *podnet.Network
	Policies  *policies.Enforcer
	Ingresses *ingress.Cluster
	Node      string
	// Standalone is the range of the built-in bridge.
	Standalone netip.Prefix
	// AgentPort is that for the control plane, or 0.
	AgentPort uint16
	// FixedAddress means that the user has named the node's address.
	FixedAddress bool
	StatePath    string
	// KeyPath is the file for the node's WireGuard key.
	KeyPath string
	Resync  time.Duration
	// ResolvConf is the node's resolver file.
	ResolvConf string
	Helper     services.NameServer
	// LocalPorts are those that the Services of the node's own manifests have on it.
	LocalPorts func() heldports.Ports
	// Health is told why Services do not work, or with nil that they do. It reports whether that has changed.
	Health func(error) bool
	// PeersProblem is told which nodes no path leads to, and CNIProblem why a node of Kubernetes has no network for pods. Each gets nil when that is over.
	PeersProblem, CNIProblem func(error)
	// EncryptionProblem is told in the same way why the node cannot encrypt in a cluster that does.
	EncryptionProblem func(error)
	// Warn records an Event about a Service. It must not block.
	Warn  func(service *v1.Service, reason, message string)
	Log   *slog.Logger
	Loops *watchdog.Loops
}

// facts are what the API server says about itself. They are part of a stored format.
type facts struct {
	Known bool `json:"known"`
	Berth bool `json:"berth,omitempty"`
	// Ranges are known only of Berth's control plane.
	Ranges trust.Ranges `json:"ranges,omitzero"`
	// WireGuard means that the cluster encrypts. Only then is ServerPort set.
	WireGuard  bool   `json:"wireGuard,omitempty"`
	ServerPort uint16 `json:"serverPort,omitempty"`
}

// progress is how far the Member has come. A list may have come from the disk.
type progress struct {
	facts
	services, slices, nodes bool
	// These are set by a list from the API server in this run.
	liveServices, liveSlices, liveNodes bool
	// programmed means that the rules are in the kernel, or have been tried.
	programmed bool
	// namesServed means that the helper answers the pods in the node's range, or has been asked to.
	namesServed bool
	cni         cniState
	// self is this node, and pods the range of all.
	self clustercache.Peer
	pods netip.Prefix
	// failure is the last of a call to the API server.
	failure string
}

// cniState says whether a node that needs a CNI configuration has one.
type cniState int

const (
	cniUnknown cniState = iota
	cniMissing
	cniPresent
)

// Member is the node as a part of its cluster's network.
type Member struct {
	Options
	cache *clustercache.Cache
	// reconnected asks for the facts again, and learned says that they have changed.
	reconnected, learned mailbox.Signal
	resolverChanged      mailbox.Signal
	// refirewall asks for the firewall to be checked, and reannotate for the Node's annotations.
	refirewall, reannotate mailbox.Signal
	applied                services.Gate
	// changed is the argument of Run.
	changed func()
	// beforeHalt is nil until a shutdown begins.
	beforeHalt atomic.Pointer[clustercache.Snapshot]

	mesh *wireguard.Mesh
	// seenAs is the node's address as the control plane sees it. It is nil until that has answered.
	seenAs        atomic.Pointer[netip.Addr]
	cannotEncrypt atomic.Bool

	mu       sync.Mutex
	progress progress
	moved    chan struct{}
}

// New reads what the last run has stored, so that even the first pod joins the right network.
func New(options Options) *Member {
	m := &Member{
		Options:         options,
		cache:           clustercache.New(options.Node),
		reconnected:     mailbox.NewSignal(),
		refirewall:      mailbox.NewSignal(),
		reannotate:      mailbox.NewSignal(),
		mesh:            wireguard.New(options.KeyPath),
		learned:         mailbox.NewSignal(),
		resolverChanged: mailbox.NewSignal(),
		changed:         func() {},
		moved:           make(chan struct{}),
	}
	m.restore()
	return m
}

// now returns a channel that is closed at the next change.
func (m *Member) now() (progress, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.progress, m.moved
}

func (m *Member) advance(change func(*progress)) {
	m.mu.Lock()
	before := m.progress
	change(&m.progress)
	after := m.progress
	if after != before {
		close(m.moved)
		m.moved = make(chan struct{})
	}
	m.mu.Unlock()
	if after != before && (m.awaited(after) != m.awaited(before) || after.self.Range != before.self.Range || after.cni != before.cni) {
		m.changed()
	}
}

// Awaited reports whether an assigned pod must wait before it can start, and for what.
func (m *Member) Awaited(hostNetwork bool) (message string, waiting bool) {
	p, _ := m.now()
	message = m.awaited(p)
	// The CNI plugin's own pods are on the host's network.
	if message == "" && !hostNetwork && m.NeedsCNI(p.Berth) && p.cni != cniPresent {
		message = "waiting for the cluster's network"
		if missing := m.Network.MissingConfiguration(); missing != nil {
			message += ": " + missing.Error()
		}
	}
	return message, message != ""
}

func (m *Member) awaited(p progress) (missing string) {
	switch serves := m.Serves(p.Berth); {
	case !p.Known || !p.services || serves && (!p.slices || !p.nodes):
		missing = "waiting for the cluster's Services from the API server"
	case serves && !p.self.Range.IsValid() && m.Network.BuiltIn():
		missing = "waiting for the Node's podCIDR; if it stays empty, widen the control plane's --cluster-cidr, or with Kubernetes set --allocate-node-cidrs"
	case serves && !p.programmed:
		missing = "waiting for the node's rules for Services"
	case m.NameServer(p.Berth).IsValid() && !p.namesServed:
		missing = "waiting for the helper to answer cluster DNS"
	}
	if missing != "" && p.failure != "" {
		missing += ": " + p.failure
	}
	return missing
}

// Surroundings are what a pod that starts now takes from the cluster.
func (m *Member) Surroundings() podenv.Cluster {
	p, _ := m.now()
	cluster := podenv.Cluster{NameServers: m.NameServers, Services: m.cache.Services}
	if server := m.NameServer(p.Berth); server.IsValid() {
		cluster.NameServers = []netip.Addr{server.Addr()}
	}
	if len(cluster.NameServers) > 0 {
		cluster.Domain = m.Domain
	}
	return cluster
}

// Run works until ctx ends, and leaves the routes and the rules in force.
// It calls changed, which must not block, when Awaited or the node's range may have changed.
func (m *Member) Run(ctx context.Context, changed func()) {
	m.changed = changed
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { m.learn(ctx) })
	running.Go(func() { m.keepStored(ctx) })
	running.Go(func() {
		feed := m.cache.ServiceFeed()
		feed.Then = func() {
			m.advance(func(p *progress) { p.services, p.liveServices, p.failure = true, true, "" })
			m.reconnected.Notify()
			m.Policies.Reconnected()
		}
		m.Client.Services().FollowAll(ctx, feed, m.failed)
	})
	for served := false; ctx.Err() == nil; {
		p, _ := m.now()
		serving, end := context.WithCancel(ctx)
		var work sync.WaitGroup
		switch {
		case m.Serves(p.Berth) && p.Known:
			served = true
			work.Go(func() { m.serve(serving, p.facts) })
		case served || m.Mode == Off && serviceproxy.Cluster.Present():
			served = false
			if err := errors.Join(serviceproxy.Cluster.Remove(), routes.Remove(), m.mesh.Remove(), m.Network.LeaveCluster()); err != nil {
				m.Log.Warn("cannot remove the rules and routes of the cluster's network", "error", err)
			}
			m.Health(nil)
		}
		m.checkMode(p.facts)
		if p.Known {
			work.Go(func() { m.followPolicies(serving, p.facts) })
		}
		if p.Known && !m.Serves(p.Berth) {
			m.stopIngresses()
		}
		if p.Known && m.NeedsCNI(p.Berth) {
			work.Go(func() { m.followCNI(serving) })
		}
		if p.Known && !m.NameServer(p.Berth).IsValid() {
			m.stopNames()
		}
		if p.Known && (p.Berth || m.Mode == On) {
			work.Go(func() { m.answerDrains(serving, m.Serves(p.Berth)) })
		}
		select {
		case <-ctx.Done():
		case <-m.learned:
		}
		end()
		work.Wait()
	}
}

func (m *Member) followCNI(ctx context.Context) {
	m.Network.FollowConfiguration(ctx, m.Resync, func(missing error) {
		m.CNIProblem(missing)
		m.advance(func(p *progress) {
			p.cni = cniPresent
			if missing != nil {
				p.cni = cniMissing
			}
		})
	})
}

func (m *Member) failed(err error) { m.advance(func(p *progress) { p.failure = err.Error() }) }

// learn asks what kind of API server this is, at first and after each reconnection.
func (m *Member) learn(ctx context.Context) {
	m.findServers(ctx)
	for failures := 0; ctx.Err() == nil; {
		network, isBerth, err := m.Client.Network(ctx)
		if err != nil {
			failures++
			m.failed(err)
			// The loop ends with ctx.
			_ = backoff.Wait(ctx, apiclient.Retry(failures))
			continue
		}
		failures = 0
		m.findServers(ctx)
		m.seenAs.Store(&network.Caller)
		m.reannotate.Notify()
		learned := facts{Known: true, Berth: isBerth, Ranges: network.Ranges, WireGuard: network.WireGuard, ServerPort: network.ServerPort}
		m.advance(func(p *progress) {
			if p.facts != learned {
				p.facts = learned
				m.learned.Notify()
			}
		})
		select {
		case <-ctx.Done():
		case <-m.reconnected:
		}
	}
}

// findServers keeps the last addresses if it finds none, as when a name does not resolve.
func (m *Member) findServers(ctx context.Context) {
	if addresses := m.Client.ServerAddresses(ctx); len(addresses) > 0 {
		m.Network.SetServers(addresses)
		m.refirewall.Notify()
	}
}

// Dismantle removes all that a Member has left in the kernel and on the disk.
func Dismantle(statePath, keyPath string) error {
	return errors.Join(serviceproxy.Cluster.Remove(), routes.Remove(), wireguard.New(keyPath).Remove(), stateFile(statePath).Remove())
}
