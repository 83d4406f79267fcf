package podnet

import "net/netip"

// Survey is the network that a new pod would join.
type Survey struct {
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

// Survey changes nothing. It fails as attaching would, on a bad configuration or a missing plugin.
// routed asks about a node that gets its range from a cluster.
func (n *Network) Survey(routed, hostPorts bool) (Survey, error) {
	trial := New(n.options)
	if routed {
		// Any range will do.
		trial.SetCluster(Cluster{Own: netip.PrefixFrom(netip.IPv4Unspecified(), 24)})
	}
	config, err := trial.loadConfig(hostPorts)
	survey := Survey{BuiltIn: n.BuiltIn()}
	_, survey.Skipped, _ = n.configFiles()
	if err != nil || config.routed != nil {
		return survey, err
	}
	survey.Name, survey.Subnets = hostLocalSubnets(config.list.Bytes)
	for _, plugin := range config.list.Plugins {
		survey.Plugins = append(survey.Plugins, plugin.Network.Type)
		if plugin.Network.IPAM.Type != "" {
			survey.Plugins = append(survey.Plugins, plugin.Network.IPAM.Type)
		}
	}
	return survey, nil
}
