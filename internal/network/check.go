package network

import (
	"errors"
	"os"

	"berth/internal/nft"
)

// standing is all that the rules depend on, with the state of the firewall.
type standing struct {
	generation       uint32
	cluster          Cluster
	builtIn, bridged bool
}

// Check says why a new pod could not be attached, and restores the firewall rules.
func (n *Network) Check() error {
	config, err := n.loadConfig(false)
	if err != nil {
		return err
	}
	n.noteAbsent()
	// Pods from before the node had a range are still on the bridge.
	now := standing{generation: firewallGeneration(), builtIn: n.BuiltIn(), bridged: config.bridged || config.routed != nil && n.bridge.exists()}
	cluster := n.cluster.Load()
	if cluster != nil {
		now.cluster = *cluster
	}
	// Asking iptables takes a process for each rule, which would be most of what an idle agent does.
	last := n.checked.Load()
	unchanged := last != nil && *last == now && now.generation != 0
	if now.bridged && !unchanged {
		err = n.bridge.ensureRules()
	}
	if cluster != nil {
		err = errors.Join(err, enableForwarding(), n.ensureClusterRules(unchanged))
	}
	if err = errors.Join(err, n.ports.Restore()); err != nil {
		n.checked.Store(nil)
		return err
	}
	n.checked.Store(&now)
	return nil
}

// firewallGeneration is 0 where a change would not show in it, as with the legacy iptables.
func firewallGeneration() uint32 {
	if legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names"); len(legacyTables) > 0 {
		return 0
	}
	generation, _ := nft.Generation()
	return generation
}
