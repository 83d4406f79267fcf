package clusternet

import (
	"context"
	"maps"
	"net/netip"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/policies"
)

// followPolicies works until ctx ends. Kubernetes would have to let the node read every pod, with the values of its variables.
func (m *Member) followPolicies(ctx context.Context, known facts) {
	if known.Berth && m.Serves(known.Berth) {
		m.Policies.FollowCluster(ctx)
		return
	}
	if m.Serves(known.Berth) {
		m.Log.Warn("nothing enforces the cluster's NetworkPolicies on this node, as it runs the network of Kubernetes itself; for them, use a CNI plugin and --cluster-network=off")
	}
	if err := m.Policies.LeaveCluster(); err != nil {
		m.Log.Warn("cannot remove the stored NetworkPolicies", "error", err)
	}
}

// placePolicies tells the enforcer where the node stands.
func (m *Member) placePolicies(known facts, own netip.Prefix, peers []clustercache.Peer) {
	if !known.Berth {
		return
	}
	place := policies.Place{Follows: true, Own: own, Pods: known.Ranges.Pods}
	for _, peer := range peers {
		if peer.Name != m.Node && peer.Range.IsValid() {
			place.Others = append(place.Others, peer)
		}
	}
	m.Policies.SetPlace(place)
}

// listedAddresses are those by which other nodes know this one's pods, for their Services or their policies.
func (m *Member) listedAddresses() map[netip.Addr]clustercache.Key {
	listed := m.cache.ListedAddresses()
	maps.Copy(listed, m.Policies.ListedAddresses())
	return listed
}
