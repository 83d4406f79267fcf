package podnet

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"berth/internal/agent/network/firewalld"
	"berth/internal/agent/network/routes"
)

// firewalldTimeout allows for a dozen calls of a Python program on a small machine.
const firewalldTimeout = 2 * time.Minute

// syncFirewalld keeps its failure apart, as pods can run without it. The firewall's mutex must be held.
func (n *Network) syncFirewalld(now needs) {
	ctx, cancel := context.WithTimeout(context.Background(), firewalldTimeout)
	defer cancel()
	config := n.firewalldConfig(now)
	// A policy must not outlast its isolation table.
	for name := range n.firewall.firewalldPolicies {
		if _, wanted := config.Policies[name]; !wanted {
			config.Policies[name] = nil
		}
	}
	n.firewall.firewalldPolicies = config.Policies
	n.firewall.firewalldErr = n.firewall.firewalld.Sync(ctx, config)
}

// FirewalldProblem says why firewalld still rejects pod traffic, as of the last Check.
func (n *Network) FirewalldProblem() error {
	n.firewall.mu.Lock()
	defer n.firewall.mu.Unlock()
	return n.firewall.firewalldErr
}

// firewalldConfig leaves it to the isolation tables who may reach a pod. firewalld itself passes what a DNAT has translated.
func (n *Network) firewalldConfig(now needs) firewalld.Config {
	config := firewalld.Config{Policies: map[firewalld.PolicyName][]firewalld.Rule{}}
	if now.bridged {
		config.Policies[firewalld.Bridge] = []firewalld.Rule{{From: n.options.PodCIDR}, {To: n.options.PodCIDR}}
	}
	if !now.serves {
		return config
	}
	var forwarded []firewalld.Rule
	for _, own := range now.routedRanges() {
		forwarded = append(forwarded, firewalld.Rule{From: own}, firewalld.Rule{To: own})
	}
	if !now.inCluster {
		config.Policies[firewalld.Cluster] = forwarded
		return config
	}
	if now.builtIn && now.cluster.Own.IsValid() {
		for _, source := range n.options.AccessFrom {
			forwarded = append(forwarded, firewalld.Rule{From: source, To: now.cluster.Pods})
		}
	}
	ports := []firewalld.Rule{{Protocol: "udp", Port: routes.TunnelPort}, {Protocol: "udp", Port: now.cluster.DrainPort}}
	if now.cluster.AgentPort != 0 {
		ports = append(ports, firewalld.Rule{Protocol: "tcp", Port: now.cluster.AgentPort})
	}
	if now.cluster.WireGuardPort != 0 {
		// Inside WireGuard, another node and its pods call from the pods' range.
		for _, port := range slices.Clone(ports) {
			port.From = now.cluster.Pods
			if port.Port != routes.TunnelPort {
				ports = append(ports, port)
			}
		}
		// A node behind NAT comes from any address.
		ports = append(ports, firewalld.Rule{From: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Protocol: "udp", Port: now.cluster.WireGuardPort})
	}
	config.Policies[firewalld.Cluster], config.Policies[firewalld.Node] = forwarded, ports
	config.Nodes = slices.Clone(*n.servers.Load())
	for _, peer := range *n.peers.Load() {
		config.Nodes = append(config.Nodes, peer.SourceAddresses()...)
	}
	config.Nodes = slices.DeleteFunc(config.Nodes, func(address netip.Addr) bool { return !address.Is4() || address.IsLoopback() })
	slices.SortFunc(config.Nodes, netip.Addr.Compare)
	config.Nodes = slices.Compact(config.Nodes)
	return config
}
