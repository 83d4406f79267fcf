package peers

import (
	"context"
	"slices"
)

// WireGuard reports whether any server has that setting, so that one without it cannot have its nodes send in clear.
// Servers that advertise one address share an entry, so those that run are asked too.
func (p *Peers) WireGuard(ctx context.Context) (bool, error) {
	if own := p.self.Load().WireGuard; own || p.etcd == nil {
		return own, nil
	}
	listed, _, err := p.readOthers(ctx)
	if err != nil {
		return false, err
	}
	running, err := p.endpoints.running(ctx)
	return slices.ContainsFunc(listed, func(s server) bool { return s.WireGuard }) ||
		slices.ContainsFunc(running, func(s runningServer) bool { return s.WireGuard }), err
}
