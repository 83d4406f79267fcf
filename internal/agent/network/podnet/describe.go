package podnet

import "net/netip"

// Description is the network that a new pod would join.
type Description struct {
	Name string
	// Plugins are the programs that attaching calls.
	Plugins []string
	// BuiltIn is false with a CNI configuration of the user's.
	BuiltIn bool
	// Subnets are those from which the node gives addresses without asking any other.
	Subnets []netip.Prefix
	// Skipped describes the files of other engines.
	Skipped []string
}

// Describe changes nothing. It fails as attaching would, on a bad configuration or a missing plugin.
// routed asks about a node that gets its range from a cluster.
func (n *Network) Describe(routed, hostPorts bool) (Description, error) {
	trial := New(n.options)
	if routed {
		// Any range will do.
		trial.SetCluster(Cluster{Own: netip.PrefixFrom(netip.IPv4Unspecified(), 24)})
	}
	config, err := trial.loadConfig(hostPorts)
	description := Description{BuiltIn: n.BuiltIn()}
	_, description.Skipped, _ = n.configFiles()
	if err != nil || config.routed != nil {
		return description, err
	}
	description.Name, description.Subnets = hostLocalSubnets(config.list.Bytes)
	for _, plugin := range config.list.Plugins {
		description.Plugins = append(description.Plugins, plugin.Network.Type)
		if plugin.Network.IPAM.Type != "" {
			description.Plugins = append(description.Plugins, plugin.Network.IPAM.Type)
		}
	}
	return description, nil
}
