package localnet

import (
	"context"
	"net/netip"
	"time"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/services"
	"berth/internal/helper/names"
	"berth/internal/resolvconf"
)

// configureNames keeps the helper's settings current, and the link that has its address, until ctx ends.
func (n *Network) configureNames(ctx context.Context, configured func()) {
	configurer := services.NameConfigurer{Helper: n.Helper, Configured: configured, Log: n.Log, Failure: "cannot serve the names of local Services"}
	served := n.closer(n.namesServed)
	for ctx.Err() == nil {
		if !configurer.Configure(ctx, n.nameSettings()) {
			continue
		}
		served()
		select {
		case <-ctx.Done():
		case <-n.Pod.LocalAddressesChanged():
		case <-n.machineChanged:
		case <-time.After(n.Resync):
			n.anchor()
		}
	}
}

func (n *Network) nameSettings() names.Settings {
	// The server's own address is the source of the node's queries, and so of its pods with hostNetwork.
	clients := n.Pod.AllAddresses(firewall.Only(NameServer().Addr()))
	// A file that cannot be read has no servers.
	resolver, _ := resolvconf.Read(n.ResolvConf)
	return names.Settings{
		Address:    NameServer(),
		Domain:     n.Domain,
		Clients:    clients,
		Private:    []netip.Prefix{n.Pods, n.Services},
		ResolvConf: n.ResolvConf,
		Upstreams:  resolver.Addresses(),
	}
}
