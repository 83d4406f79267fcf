package clusternet

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"berth/internal/agent/network/services"
	"berth/internal/helper/names"
	"berth/internal/resolvconf"
)

// configureNames keeps the helper's settings current. Those of a session that has ended stay in force.
func (s *session) configureNames(ctx context.Context, address netip.AddrPort, configured func()) {
	configurer := services.NameConfigurer{Helper: s.Helper, Configured: configured, Log: s.Log, Failure: "cannot serve cluster DNS"}
	for ctx.Err() == nil {
		p, progressMoved := s.now()
		// Without the nodes the range is not known, and the helper would turn running pods away.
		if p.nodes && !configurer.Configure(ctx, s.nameSettings(address, p)) {
			continue
		}
		s.advance(func(now *progress) { now.namesServed = p.nodes && now.self.Range == p.self.Range })
		select {
		case <-ctx.Done():
		case <-progressMoved:
		case <-s.Network.AddressesChanged():
		case <-s.resolverChanged:
		case <-time.After(s.Resync):
		}
	}
}

func (s *session) nameSettings(address netip.AddrPort, p progress) names.Settings {
	invalid := func(prefix netip.Prefix) bool { return !prefix.IsValid() }
	// The server's own address is the source of the node's queries, and so of its pods with hostNetwork.
	clients := s.Network.AllAddresses(netip.PrefixFrom(address.Addr(), 32), p.self.Range)
	// A file that cannot be read has no servers.
	resolver, _ := resolvconf.Read(s.ResolvConf)
	return names.Settings{
		Address:    address,
		Domain:     s.Domain,
		Clients:    clients,
		Private:    slices.DeleteFunc([]netip.Prefix{s.facts.Ranges.Pods, s.facts.Ranges.Services}, invalid),
		ResolvConf: s.ResolvConf,
		Upstreams:  resolver.Addresses(),
	}
}

// stopNames is for a node that has no cluster DNS of its own any more.
func (m *Member) stopNames() {
	if _, err := m.Helper.SetNames(names.Settings{}); err != nil {
		m.Log.Warn("cannot end cluster DNS", "error", err)
	}
}

// ResolverChanged says that the node's resolver file may have. It never blocks.
func (m *Member) ResolverChanged() { m.resolverChanged.Notify() }

func (s *session) keepJournal(ctx context.Context) {
	services.KeepJournal(ctx, s.cache, s.Helper.Journal(), s.Log, s.freshness)
}

// freshness is that of the Services and their endpoints.
func (s *session) freshness() (services.Freshness, <-chan struct{}) {
	p, moved := s.now()
	return services.FreshnessOf(p.services && p.slices, p.liveServices && p.liveSlices), moved
}
