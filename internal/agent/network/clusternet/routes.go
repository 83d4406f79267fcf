package clusternet

import (
	"errors"
	"net/netip"
	"slices"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/paths"
	"berth/internal/agent/network/routes"
)

func (s *session) syncRoutes() error {
	p, _ := s.now()
	if !p.nodes {
		return routes.Anchor(anchorAddress(), netip.Prefix{})
	}
	// The addresses that the node sends from follow from the routes to the other nodes.
	defer s.reannotate.Notify()
	if s.facts.WireGuard {
		return s.syncEncrypted()
	}
	stopped := s.stopEncrypting()
	s.resumePaths.Do(func() {
		// Those of a node that has insisted on the tunnel prove nothing.
		if self, _ := s.cache.Peer(s.Node); self.Paths != clustercache.TunnelOnly {
			s.prober.Resume(routes.Tunnelled())
		}
	})
	layout := routes.Layout{AlwaysTunnel: s.AlwaysTunnel, Services: s.facts.Ranges.Services, Choices: s.prober.Choices()}
	if s.Network.BuiltIn() {
		layout.Self = p.self
		layout.Others = slices.DeleteFunc(s.cache.Peers(), func(peer clustercache.Peer) bool { return peer.Name == s.Node })
	}
	anchored := routes.Anchor(anchorAddress(), layout.Self.Range)
	ways, err := routes.Sync(layout)
	var probed []paths.Peer
	for _, way := range ways {
		if way.Paths != clustercache.NotProbed && anchored == nil {
			probed = append(probed, paths.Peer{
				Name: way.Name, Address: way.Address, Range: way.Range, CanBeDirect: way.CanBeDirect, Tunnelled: way.Tunnelled, Lost: !way.Answers,
			})
		}
	}
	s.prober.SetPeers(layout.Self.Range, probed)
	s.ownPaths.Store(new(s.pathsOffered(layout, anchored)))
	return errors.Join(stopped, anchored, err)
}

// pathsOffered is the value for clustercache.PathsAnnotation. A node on its own has nobody to tell.
func (s *session) pathsOffered(layout routes.Layout, anchored error) clustercache.Paths {
	switch {
	case anchored != nil || !layout.Self.Range.IsValid() || len(layout.Others) == 0 || !paths.AnswersProbes():
		return clustercache.NotProbed
	case s.AlwaysTunnel:
		return clustercache.TunnelOnly
	}
	return clustercache.AnyPath
}
