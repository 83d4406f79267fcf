package podnet

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"berth/internal/agent/network/firewall"
	"berth/internal/statefile"
)

// iptables makes its tables at their first use, and the portmap plugin its shared chains. Neither ever removes them.

// portmapRoot is the chain with a rule for each container that has host ports, whoever runs it.
const portmapRoot = "CNI-HOSTPORT-DNAT"

func sharedTables() []firewall.Table {
	return []firewall.Table{{Family: firewall.IPv4, Name: "filter"}, {Family: firewall.IPv4, Name: "nat"}, {Family: firewall.IPv6, Name: "nat"}}
}

// absentFile lists what the firewall lacked when Berth first used it after the boot. Only that may be removed.
func (n *Network) absentFile() statefile.File[[]string] {
	return statefile.File[[]string]{Path: filepath.Join(n.options.RunDir, "firewall.json")}
}

// noteAbsent must come before the first change to the firewall. If it fails, the tables merely stay.
func (n *Network) noteAbsent() {
	n.noting.Do(func() {
		if _, found, _ := n.absentFile().Load(); found {
			return
		}
		var absent []string
		for _, table := range sharedTables() {
			exists, err := table.Exists()
			if err != nil {
				return
			}
			if !exists {
				absent = append(absent, table.String())
			}
		}
		if listing, err := firewall.NAT.ListChains(context.Background(), portmapRoot); err == nil && len(listing.Rules) == 0 {
			absent = append(absent, portmapRoot)
		}
		if err := n.absentFile().Save(absent); err != nil {
			n.options.Log.Warn("cannot note the firewall's tables, so a reset will leave them", "error", err)
		}
	})
}

// removeLeftovers removes what Berth's work has brought about, if nobody else has come to use it.
func (n *Network) removeLeftovers() error {
	absent, _, _ := n.absentFile().Load()
	var errs []error
	if slices.Contains(absent, portmapRoot) {
		errs = append(errs, removePortmapChains(context.Background()))
	}
	for _, table := range sharedTables() {
		if slices.Contains(absent, table.String()) {
			errs = append(errs, table.RemoveIfEmpty())
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return n.absentFile().Remove()
}

// removePortmapChains is safe for the plugin's other users, as it makes them again for each container.
func removePortmapChains(ctx context.Context) error {
	const masquerade, mark = "CNI-HOSTPORT-MASQ", "CNI-HOSTPORT-SETMARK"
	chains := []string{portmapRoot, masquerade, mark}
	listing, err := firewall.NAT.ListChains(ctx, chains...)
	if err != nil {
		return err
	}
	if ofContainers, exists := listing.Rules[portmapRoot]; !exists || len(ofContainers) > 0 {
		return nil
	}
	toRoot := firewall.When(firewall.ToLocal()).Then(firewall.Jump(portmapRoot))
	toMasquerade := firewall.Always(firewall.Jump(masquerade)).Commented("CNI portfwd requiring masquerade")
	changes := listing.Begin()
	for parent, jump := range map[string]firewall.Rule{"PREROUTING": toRoot, "OUTPUT": toRoot, "POSTROUTING": toMasquerade} {
		if err := changes.DeleteIfPresent(ctx, parent, jump); err != nil {
			return err
		}
	}
	for _, chain := range chains {
		changes.DeleteChain(chain)
	}
	return changes.Commit(ctx)
}
