package clusternet

import (
	"context"
	"sync"
)

// serveIngresses works until ctx ends. Kubernetes has its own controllers for Ingresses, which leaves the Services' health checks.
func (s *session) serveIngresses(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	if s.facts.Berth {
		running.Go(func() { s.Ingresses.Run(ctx) })
	} else {
		s.Ingresses.Routes.Set(nil)
	}
	s.Ingresses.Routes.Follow(ctx, s.cache, s.freshness)
}

// stopIngresses is for a node that does not run the cluster's network, and so has no endpoints to lead to.
func (m *Member) stopIngresses() {
	if err := m.Ingresses.Withdraw(); err != nil {
		m.Log.Warn("cannot end the cluster's Ingresses on this node", "error", err)
	}
}
