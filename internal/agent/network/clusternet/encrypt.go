package clusternet

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/paths"
	"berth/internal/agent/network/routes"
	"berth/internal/agent/network/services"
	"berth/internal/agent/network/wireguard"
)

var errNotEncrypted = errors.New("the cluster encrypts the traffic between nodes, which this node cannot with --cluster-network=off, so the others refuse it; remove that setting")

func (m *Member) encryptionLayout(known facts) wireguard.Layout {
	p, _ := m.now()
	layout := wireguard.Layout{
		Self:         p.self,
		Others:       slices.DeleteFunc(m.cache.Peers(), func(peer clustercache.Peer) bool { return peer.Name == m.Node }),
		Pods:         known.Ranges.Pods,
		Services:     known.Ranges.Services,
		Port:         m.WireGuardPort,
		DrainPort:    m.DrainPort,
		ClearPorts:   wireguard.ClearPorts(append(m.Client.ServerPorts(), known.ServerPort, m.AgentPort)...),
		FixedAddress: m.FixedAddress,
	}
	layout.Self.Name = m.Node
	return layout
}

// Guard keeps traffic for the last known nodes from leaving in clear, if the cluster encrypts. It must come before the first pod starts.
func (m *Member) Guard() {
	if p, _ := m.now(); p.nodes && m.Serves(p.Berth) {
		m.guard(p.facts)
	}
}

func (m *Member) guard(known facts) {
	if known.WireGuard {
		// syncEncrypted tries again, and reports a failure.
		_ = m.mesh.Guard(func() wireguard.Layout { return m.encryptionLayout(known) })
	}
}

// followKeys asks the control plane again when other nodes seem to know better. One of several servers may have been switched.
func (s *session) followKeys(peers []clustercache.Peer) {
	keys := len(slices.DeleteFunc(slices.Clone(peers), func(peer clustercache.Peer) bool { return !wireguard.HasKey(peer) }))
	before := s.keys
	s.keys = keys
	if s.facts.WireGuard && keys < before || !s.facts.WireGuard && keys > before {
		s.reconnected.Notify()
	}
}

// keepEncrypted starts what runs only while the cluster encrypts.
func (s *session) keepEncrypted(ctx context.Context, running *sync.WaitGroup) {
	keepUp := func(failure string, work func() error) {
		running.Go(func() { services.KeepUp(ctx, s.Log, failure, work) })
	}
	keepUp("cannot look for the other nodes' WireGuard endpoints", func() error { return s.mesh.FindPeers(ctx) })
	keepUp("cannot watch the firewall", func() error { return s.mesh.WatchGuard(ctx, s.reroute.Notify) })
	keepUp("cannot watch the routing rules", func() error { return wireguard.WatchRules(ctx, s.reroute.Notify) })
}

// syncEncrypted takes the place of the direct routes and of VXLAN, also for the pods of a CNI plugin.
func (s *session) syncEncrypted() error {
	layout := routes.Layout{Services: s.facts.Ranges.Services, Unrouted: s.facts.Ranges.Pods}
	if p, _ := s.now(); s.Network.BuiltIn() {
		layout.Self = p.self
	}
	// These come before the link. A packet out of it for a pod that is not there yet would go on by the default route, in clear.
	anchored := routes.Anchor(anchorAddress(), layout.Self.Range)
	_, routed := routes.Sync(layout)
	outcome, err := s.mesh.Sync(func() wireguard.Layout { return s.encryptionLayout(s.facts) })
	others := outcome.Layout.Others

	var probed []paths.Peer
	for _, peer := range others {
		noKey := !wireguard.HasKey(peer)
		canProbe := outcome.PublicKey != "" && anchored == nil && layout.Self.Range.IsValid()
		if canProbe && peer.Range.IsValid() && (noKey || peer.Paths != clustercache.NotProbed) {
			probed = append(probed, paths.Peer{
				Name: peer.Name, Address: peer.Address, Range: peer.Range, Lost: !peer.Answers, WireGuardPort: s.WireGuardPort, NoKey: noKey,
			})
		}
	}
	s.prober.SetPeers(layout.Self.Range, probed)
	layout.Others = others
	s.ownPaths.Store(new(s.pathsOffered(layout, anchored)))
	s.ownKey.Store(&outcome.PublicKey)
	// A node on its own has nothing to encrypt, and may go on taking pods.
	if len(others) > 0 {
		s.reportEncryption(outcome.Problem)
	} else {
		s.reportEncryption(nil)
	}
	return errors.Join(outcome.Problem, err, anchored, routed)
}

// stopEncrypting removes what an earlier session or run has set.
func (s *session) stopEncrypting() error {
	if key := s.ownKey.Load(); key != nil {
		return nil
	}
	if err := s.mesh.Remove(); err != nil {
		return err
	}
	s.ownKey.Store(new(""))
	return nil
}

// checkMode reports a node that leaves the network to others in a cluster that encrypts. A session that encrypts reports for itself.
func (m *Member) checkMode(known facts) {
	switch {
	case !known.WireGuard:
		m.reportEncryption(nil)
	case !m.Serves(known.Berth):
		m.reportEncryption(errNotEncrypted)
	}
}

// reportEncryption leaves a node that has never had the problem without a line about it.
func (m *Member) reportEncryption(problem error) {
	if hadProblem := m.cannotEncrypt.Swap(problem != nil); hadProblem || problem != nil {
		m.EncryptionProblem(problem)
	}
}

// ownWireGuard returns the values for the Node's annotations. What is not known yet stays as the Node has it.
func (s *session) ownWireGuard(self clustercache.Peer) (key, endpoints string) {
	key, endpoints = self.WireGuardKey, self.WireGuardEndpoints
	if own := s.ownKey.Load(); own != nil {
		key = *own
	}
	if key == "" {
		return "", ""
	}
	if seenAs := s.seenAs.Load(); seenAs != nil {
		endpoints = wireguard.JoinEndpoints(s.WireGuardEndpoint, netip.AddrPortFrom(self.Address, s.WireGuardPort), netip.AddrPortFrom(*seenAs, s.WireGuardPort))
	}
	return key, endpoints
}

// drainAddress is not valid for a node that can send no connection here.
func drainAddress(peer clustercache.Peer, known facts) netip.Addr {
	switch {
	case !known.WireGuard:
		return peer.Address
	case wireguard.HasKey(peer):
		// Two nodes behind different NATs may have the same address, but never the same range.
		return routes.TunnelEnd(peer.Range)
	}
	return netip.Addr{}
}
