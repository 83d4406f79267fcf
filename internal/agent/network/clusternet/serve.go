package clusternet

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/paths"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/routes"
	"berth/internal/agent/network/serviceproxy"
	"berth/internal/agent/network/services"
	"berth/internal/agent/network/wireguard"
	"berth/internal/mailbox"
)

// session is the work of a Member that runs the network, for as long as the facts stay the same.
type session struct {
	*Member
	facts facts
	// reroute asks for the routes to be checked.
	reroute mailbox.Signal
	rules   *services.Rules
	// heldPorts is the value for heldports.Annotation, once the node has looked.
	heldPorts   atomic.Pointer[string]
	prober      *paths.Prober
	resumePaths sync.Once
	// ownPaths is the value for clustercache.PathsAnnotation, once the routes have been set.
	ownPaths atomic.Pointer[clustercache.Paths]
	// nodeAddresses are those of all nodes.
	nodeAddresses atomic.Pointer[sets.Set[netip.Addr]]
	// ownKey is the value for clustercache.WireGuardKeyAnnotation, once the routes have been set.
	ownKey atomic.Pointer[string]
	// keys is how many nodes had one at the last look.
	keys int
}

func (m *Member) serve(ctx context.Context, known facts) {
	s := &session{Member: m, facts: known, reroute: mailbox.NewSignal()}
	s.rules = services.NewRules(services.RulesOptions{
		Scope:       serviceproxy.Cluster,
		Cache:       m.cache,
		Inputs:      s.ruleInputs,
		Tried:       func() { m.advance(func(p *progress) { p.programmed = true }) },
		FlushRoutes: m.Ingresses.Routes.Flush,
		Applied:     &m.applied,
		Health:      m.Health,
		Resync:      m.Resync,
		Log:         m.Log,
		Loops:       m.Loops,
	})
	s.prober = paths.New(s.reroute.Notify, m.PeersProblem, m.Log)
	// Without the nodes the range is not known, and the firewall would lose the rules that running pods need.
	if p, _ := m.now(); p.nodes {
		s.notePeers()
		m.guard(known)
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		feed := m.cache.SliceFeed()
		feed.Then = func() { m.advance(func(p *progress) { p.slices, p.liveSlices = true, true }) }
		m.Client.EndpointSlices().FollowAll(ctx, feed, m.failed)
	})
	running.Go(func() {
		feed := m.cache.NodeFeed(s.notePeers)
		feed.Then = func() {
			// Pods wait for the nodes, and so start behind the guard.
			m.guard(known)
			m.advance(func(p *progress) { p.nodes, p.liveNodes = true, true })
			s.reroute.Notify()
		}
		m.Client.Nodes().FollowAll(ctx, feed, m.failed)
	})
	running.Go(func() { s.rules.Run(ctx) })
	running.Go(func() { s.serveIngresses(ctx) })
	running.Go(func() { s.prober.Run(ctx) })
	running.Go(func() { s.followConflicts(ctx) })
	running.Go(func() { s.reconcileOn(ctx, s.reroute, "cannot set every route to the other nodes' pods", s.syncRoutes) })
	running.Go(func() {
		s.reconcileOn(ctx, s.refirewall, "cannot set the firewall rules of the pod network", m.Network.Check)
	})
	running.Go(func() {
		s.reconcileOn(ctx, s.reannotate, "cannot annotate the Node", func() error { return s.annotate(ctx) })
	})
	running.Go(func() {
		services.KeepUp(ctx, m.Log, "cannot watch the routes", func() error {
			return routes.Watch(ctx, func() netip.Prefix { p, _ := m.now(); return p.self.Range }, s.reroute.Notify)
		})
	})
	if known.WireGuard {
		s.keepEncrypted(ctx, &running)
	}
	if address := m.NameServer(known.Berth); address.IsValid() {
		// The journal needs the helper's folder.
		s.configureNames(ctx, address, sync.OnceFunc(func() { running.Go(func() { s.keepJournal(ctx) }) }))
	}
}

func (s *session) ruleInputs() (services.RuleInputs, <-chan struct{}) {
	p, moved := s.now()
	return services.RuleInputs{
		Freshness:     services.FreshnessOf(p.services && p.slices && p.nodes, p.liveServices && p.liveSlices && p.liveNodes),
		Node:          serviceproxy.Node{Name: s.Node, Zone: s.cache.Zone(), Pods: p.pods, Standalone: s.Standalone, DNS: s.NameServer(s.facts.Berth)},
		NodeAddresses: s.nodeAddresses.Load(),
	}, moved
}

// reconcileOn does work at each signal, again after a failure, and now and then as insurance.
func (s *session) reconcileOn(ctx context.Context, signal mailbox.Signal, failure string, work func() error) {
	for failures, wait := 0, s.Resync; ; {
		select {
		case <-ctx.Done():
			return
		case <-signal:
		case <-time.After(wait):
		}
		err := work()
		if err == nil {
			failures, wait = 0, s.Resync
			continue
		}
		failures++
		wait = services.RetryPolicy().Delay(failures)
		if failures == 2 {
			s.Log.Warn(failure, "error", err)
		}
	}
}

// podRange covers the ranges of all nodes. Kubernetes does not tell what it takes them from.
func podRange(known facts, peers []clustercache.Peer) netip.Prefix {
	all := known.Ranges.Pods
	for _, peer := range peers {
		if !all.IsValid() {
			all = peer.Range
		}
		for !known.Berth && peer.Range.IsValid() && (all.Bits() > peer.Range.Bits() || !all.Contains(peer.Range.Addr())) {
			all, _ = all.Addr().Prefix(all.Bits() - 1)
		}
	}
	return all
}

// place tells the pod network where the node stands.
func (m *Member) place(known facts, peers []clustercache.Peer) {
	before, _ := m.now()
	// A Node that has been deleted is about to register again. Its pods keep their network meanwhile.
	self, pods := before.self, podRange(known, peers)
	if i := slices.IndexFunc(peers, func(peer clustercache.Peer) bool { return peer.Name == m.Node }); i >= 0 {
		self = clustercache.Peer{Name: m.Node, Address: peers[i].Address, Range: peers[i].Range}
	}
	m.placePolicies(known, self.Range, peers)
	m.Network.KeepAddresses(m.listedAddresses)
	m.Network.SetPeers(peers)
	cluster := podnet.Cluster{
		Own:       self.Range,
		Pods:      pods,
		MTU:       routes.PodMTU(self.Address),
		DNS:       m.NameServer(known.Berth),
		DrainPort: m.DrainPort,
		AgentPort: m.AgentPort,
	}
	if known.WireGuard {
		cluster.MTU, cluster.WireGuardPort = wireguard.MTU(self.Address), m.WireGuardPort
	}
	m.Network.SetCluster(cluster)
	m.advance(func(p *progress) { p.self, p.pods = self, pods })
}

func (s *session) notePeers() {
	peers, addresses := s.cache.Peers(), sets.New[netip.Addr]()
	for _, peer := range peers {
		addresses.Insert(peer.Address)
	}
	s.nodeAddresses.Store(&addresses)
	s.place(s.facts, peers)
	s.followKeys(peers)
	s.refirewall.Notify()
	s.reroute.Notify()
	s.rules.Recheck()
}
