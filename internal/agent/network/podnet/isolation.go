package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/firewalld"
	"berth/internal/agent/network/isolation"
	"berth/internal/agent/network/routes"
)

// SetPeers names the cluster's nodes, which may reach the pods. Check sets the rules for them.
func (n *Network) SetPeers(peers []clustercache.Peer) { n.peers.Store(&peers) }

// SetServers names the control plane's addresses, which may reach the agent's port. Check sets the rules for them.
func (n *Network) SetServers(addresses []netip.Addr) { n.servers.Store(&addresses) }

// ensureIsolation must be called with the firewall's mutex held.
func (n *Network) ensureIsolation(now needs) error {
	// What stands in the place of a deleted table may be an old copy, from a saved rule set.
	outdated := n.firewall.tableDeleted.Swap(false)
	var wanted []firewall.Contents
	bridge := isolation.Bridge{Link: BridgeName, Pods: n.options.PodCIDR, Allowed: n.options.AccessFrom}
	if now.serves {
		cluster := n.clusterIsolation(now)
		wanted = append(wanted, cluster.Contents())
		bridge.RoutedPods = cluster.LocalPods
	}
	if now.bridged {
		wanted = append(wanted, bridge.Contents())
	}
	var errs []error
	written := n.firewall.isolation
	// A node that gets its range before its first pod never has a bridge.
	if _, hasBridge := written[isolation.BridgeTable()]; hasBridge && !now.bridged {
		delete(written, isolation.BridgeTable())
		errs = append(errs, isolation.BridgeTable().Remove())
	}
	for _, contents := range wanted {
		if !outdated && contents.Equal(written[contents.Table]) && contents.Present() {
			continue
		}
		written[contents.Table] = contents
		if err := contents.Write(); err != nil {
			written[contents.Table] = firewall.Contents{}
			errs = append(errs, fmt.Errorf("cannot write the nftables table %s: %w; Berth's networks need a kernel with nf_tables, nft_ct and nft_fib", contents.Table.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (n *Network) clusterIsolation(now needs) isolation.Cluster {
	own := now.cluster.Own
	cluster := isolation.Cluster{
		Allowed:       n.options.AccessFrom,
		BridgeLink:    BridgeName,
		EncryptedLink: routes.WireGuardName,
		Encrypts:      now.cluster.WireGuardPort != 0,
		DNS:           now.nameServers(),
		DrainPort:     now.cluster.DrainPort,
		AgentPort:     now.cluster.AgentPort,
		Tunnel:        isolation.Tunnel{Link: routes.TunnelName, Port: routes.TunnelPort, ID: routes.TunnelID},
	}
	cluster.Protected = now.routedRanges()
	cluster.LocalPods = now.routedRanges()
	// A pod keeps the network that it joined, whatever new pods get.
	uids, _ := n.recordedPods()
	for _, uid := range uids {
		r, _, _ := n.file(uid).Load()
		if r.Range.IsValid() && r.address().IsValid() && !slices.Contains(now.routedRanges(), r.Range) {
			cluster.Protected = append(cluster.Protected, firewall.Only(r.address()))
			cluster.LocalPods = append(cluster.LocalPods, firewall.Only(r.address()))
		}
	}
	for _, address := range n.addressesOnUsersNetworks() {
		cluster.LocalPods = append(cluster.LocalPods, firewall.Only(address))
	}
	for _, address := range *n.servers.Load() {
		cluster.Servers = append(cluster.Servers, firewall.Only(address))
	}
	for _, peer := range *n.peers.Load() {
		for _, address := range peer.SourceAddresses() {
			cluster.Nodes = append(cluster.Nodes, firewall.Only(address))
		}
		if now.builtIn && peer.Range != own {
			cluster.RemotePods = append(cluster.RemotePods, peer.Range)
		}
	}
	// A sender outside the cluster must not reach other nodes' pods through this one either.
	cluster.Protected = append(cluster.Protected, cluster.RemotePods...)
	return cluster
}

// isolatePod follows the coming or going of a pod outside the node's range, which the isolation table may know by its address.
func (n *Network) isolatePod(r record) error {
	cluster, local := n.cluster.Load(), n.localNetwork()
	if cluster == nil && !local.Pods.IsValid() {
		return nil
	}
	byPlugins := len(r.Config) > 0
	inOldRange := r.Range.IsValid() && r.Range != local.Pods && (cluster == nil || r.Range != cluster.Own)
	if !byPlugins && !inOldRange {
		return nil
	}
	n.addressesChanged.Notify()
	n.localAddressesChanged.Notify()
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	return n.ensureIsolation(n.needsOf(config{}))
}

// LeaveCluster is for a node that no longer hears of the others. Its isolation table stays while it has pods to protect.
func (n *Network) LeaveCluster() error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	uids, err := n.recordedPods()
	isRouted := func(uid types.UID) bool {
		r, _, _ := n.file(uid).Load()
		return r.Range.IsValid() && !r.Local
	}
	if err != nil || slices.ContainsFunc(uids, isRouted) {
		return err
	}
	n.cluster.Store(nil)
	n.firewall.firewalldPolicies = map[firewalld.PolicyName][]firewalld.Rule{firewalld.Cluster: nil, firewalld.Node: nil}
	now := n.needsOf(config{})
	n.syncFirewalld(now)
	if now.serves {
		return n.ensureIsolation(now)
	}
	return isolation.ClusterTable().Remove()
}
