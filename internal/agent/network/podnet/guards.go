package podnet

import (
	"errors"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/isolation"
	"berth/internal/agent/network/routes"
)

// SetPeers names the cluster's nodes, which may reach the pods. Check sets the rules for them.
func (n *Network) SetPeers(peers []clustercache.Peer) { n.peers.Store(&peers) }

// ensureGuards must be called with the firewall's mutex held.
func (n *Network) ensureGuards(now needs) error {
	// What stands in the place of a deleted table may be an old copy, from a saved rule set.
	outdated := n.firewall.tableDeleted.Swap(false)
	wanted := map[string]isolation.Table{}
	bridge := isolation.Bridge{Link: BridgeName, Pods: n.options.PodCIDR, Allowed: n.options.AccessFrom}
	if now.inCluster {
		cluster := n.clusterGuard(now)
		wanted[isolation.ClusterTable], bridge.RoutedPods = cluster.Table(), cluster.LocalPods
	}
	if now.bridged {
		wanted[isolation.BridgeTable] = bridge.Table()
	}
	var errs []error
	// A node that gets its range before its first pod never has a bridge.
	if _, written := n.firewall.guards[isolation.BridgeTable]; written && !now.bridged {
		delete(n.firewall.guards, isolation.BridgeTable)
		errs = append(errs, isolation.Remove(isolation.BridgeTable))
	}
	for name, table := range wanted {
		if !outdated && table.Equal(n.firewall.guards[name]) && table.Present() {
			continue
		}
		if err := table.Write(); err != nil {
			errs, table = append(errs, err), isolation.Table{}
		}
		n.firewall.guards[name] = table
	}
	return errors.Join(errs...)
}

func (n *Network) clusterGuard(now needs) isolation.Cluster {
	own := now.cluster.Own
	g := isolation.Cluster{
		Allowed: n.options.AccessFrom, BridgeLink: BridgeName, DNS: now.cluster.DNS.Addr(), DrainPort: now.cluster.DrainPort,
		Tunnel: isolation.Tunnel{Link: routes.TunnelName, Port: routes.TunnelPort, ID: routes.TunnelID},
	}
	if now.builtIn {
		g.Guarded, g.LocalPods = []netip.Prefix{own}, []netip.Prefix{own}
	}
	// A pod keeps the network that it joined, whatever new pods get.
	uids, _ := n.recordedPods()
	for _, uid := range uids {
		r, _, _ := n.file(uid).Load()
		if r.Range.IsValid() && r.address().IsValid() && (!now.builtIn || r.Range != own) {
			g.Guarded, g.LocalPods = append(g.Guarded, firewall.Only(r.address())), append(g.LocalPods, firewall.Only(r.address()))
		}
	}
	for _, address := range n.addressesOnUsersNetworks() {
		g.LocalPods = append(g.LocalPods, firewall.Only(address))
	}
	for _, peer := range *n.peers.Load() {
		for _, address := range peer.SourceAddresses() {
			g.Nodes = append(g.Nodes, firewall.Only(address))
		}
		if now.builtIn && peer.Range != own {
			g.RemotePods = append(g.RemotePods, peer.Range)
		}
	}
	// A stranger must not reach other nodes' pods through this one either.
	g.Guarded = append(g.Guarded, g.RemotePods...)
	return g
}

// guardPod follows the coming or going of a pod outside the node's range, which the guard may know by its address.
func (n *Network) guardPod(r record) error {
	cluster := n.cluster.Load()
	if cluster == nil {
		return nil
	}
	byPlugins, inOldRange := len(r.Config) > 0, r.Range.IsValid() && r.Range != cluster.Own
	if !byPlugins && !inOldRange {
		return nil
	}
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	return n.ensureGuards(n.needsOf(config{}))
}

// LeaveCluster is for a node that no longer hears of the others. Its guard stays while it has pods to guard.
func (n *Network) LeaveCluster() error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	uids, err := n.recordedPods()
	isRouted := func(uid types.UID) bool {
		r, _, _ := n.file(uid).Load()
		return r.Range.IsValid()
	}
	if err != nil || slices.ContainsFunc(uids, isRouted) {
		return err
	}
	n.cluster.Store(nil)
	return isolation.Remove(isolation.ClusterTable)
}
