package clusternet

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/clustercache"
	"berth/internal/backoff"
	"berth/internal/helper/names"
	"berth/internal/resolvconf"
)

// NameServer is the helper, which answers DNS.
type NameServer interface {
	// SetNames returns a channel that is closed once the settings are in force, or have failed.
	SetNames(names.Settings) (tried <-chan struct{}, err error)
	Journal() *names.Journal
}

// configureNames keeps the helper's settings current. Those of a session that has ended stay in force.
func (s *session) configureNames(ctx context.Context, address netip.AddrPort, configured func()) {
	var last names.Settings
	for failures := 0; backoff.Wait(ctx, retryPolicy().Delay(failures)) == nil; {
		p, progressMoved := s.now()
		settings := s.nameSettings(address, p)
		// Without the nodes the range is not known, and the helper would turn running pods away.
		if p.nodes && !reflect.DeepEqual(settings, last) {
			tried, err := s.Helper.SetNames(settings)
			if err != nil {
				failures++
				s.warnNowAndThen(failures, "cannot serve cluster DNS", err)
				continue
			}
			failures, last = 0, settings
			configured()
			select {
			case <-ctx.Done():
			case <-tried:
			}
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
	clients := slices.DeleteFunc([]netip.Prefix{netip.PrefixFrom(address.Addr(), 32), p.self.Range, s.Standalone}, invalid)
	for _, pod := range s.Network.Addresses() {
		if !p.self.Range.Contains(pod) && !s.Standalone.Contains(pod) {
			clients = append(clients, netip.PrefixFrom(pod, pod.BitLen()))
		}
	}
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

// keepJournal passes each change of the cache on to the helper.
func (s *session) keepJournal(ctx context.Context) {
	changes := s.cache.Track()
	defer changes.Stop()
	journal := s.Helper.Journal()
	defer journal.Close()
	// What the last run wrote may be newer than what it stored.
	inherited := journal.Exists()
	for failures := 0; backoff.Wait(ctx, retryPolicy().Delay(failures)) == nil; {
		cacheMoved := s.cache.Moved()
		p, progressMoved := s.now()
		if p.services && p.slices && (!inherited || p.liveServices && p.liveSlices) {
			if err := writeChanges(journal, changes); err != nil {
				failures++
				s.warnNowAndThen(failures, "cannot update the names of Services", err)
				continue
			}
			failures = 0
		}
		select {
		case <-ctx.Done():
		case <-cacheMoved:
		case <-progressMoved:
		}
	}
}

func writeChanges(journal *names.Journal, changes *clustercache.Changes) error {
	anew := journal.NeedsRewrite()
	entries, _ := changes.Take(anew)
	var services []names.Service
	for _, entry := range entries {
		services = append(services, namesOf(entry))
	}
	if anew {
		return journal.Rewrite(services)
	}
	return journal.Append(services)
}

func namesOf(entry clustercache.Entry) names.Service {
	service := names.Service{Key: names.Key(entry.Key), Deleted: entry.Service == nil}
	if service.Deleted {
		return service
	}
	spec := &entry.Service.Spec
	if spec.Type == v1.ServiceTypeExternalName {
		service.ExternalName = spec.ExternalName
	}
	service.Headless = spec.ClusterIP == v1.ClusterIPNone
	for _, ip := range append([]string{spec.ClusterIP}, spec.ClusterIPs...) {
		if address, err := netip.ParseAddr(ip); err == nil && !slices.Contains(service.ClusterIPs, address) {
			service.ClusterIPs = append(service.ClusterIPs, address)
		}
	}
	for _, port := range spec.Ports {
		service.Ports = append(service.Ports, names.Port{Name: port.Name, Protocol: string(port.Protocol), Number: uint16(port.Port)})
	}
	for _, slice := range entry.Slices {
		var ready names.Slice
		for _, port := range slice.Ports {
			if port.Port != nil && service.Headless {
				ready.Ports = append(ready.Ports, names.Port{
					Name:     ptr.Deref(port.Name, ""),
					Protocol: string(ptr.Deref(port.Protocol, v1.ProtocolTCP)),
					Number:   uint16(*port.Port),
				})
			}
		}
		for _, endpoint := range slice.Endpoints {
			if !clustercache.Ready(endpoint) {
				continue
			}
			if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
				ready.Endpoints = append(ready.Endpoints, names.Endpoint{Address: address, Hostname: ptr.Deref(endpoint.Hostname, "")})
			}
		}
		if len(ready.Endpoints) > 0 {
			service.Slices = append(service.Slices, ready)
		}
	}
	return service
}
