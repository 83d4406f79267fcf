package podnet

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
	"github.com/google/nftables"

	"berth/internal/statefile"
)

// iptables makes its tables at their first use, and the portmap plugin its shared chains. Neither ever removes them.

// portmapRoot is the chain with a rule for each container that has host ports, whoever runs it.
const portmapRoot = "CNI-HOSTPORT-DNAT"

func sharedTables() map[string]*nftables.Table {
	return map[string]*nftables.Table{
		"ip filter": {Family: nftables.TableFamilyIPv4, Name: "filter"},
		"ip nat":    {Family: nftables.TableFamilyIPv4, Name: "nat"},
		"ip6 nat":   {Family: nftables.TableFamilyIPv6, Name: "nat"},
	}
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
		present, err := new(nftables.Conn).ListTables()
		if err != nil {
			return
		}
		var absent []string
		for name, table := range sharedTables() {
			if !slices.ContainsFunc(present, func(t *nftables.Table) bool { return t.Family == table.Family && t.Name == table.Name }) {
				absent = append(absent, name)
			}
		}
		_ = n.withIPTables(func(firewall *iptables.IPTables) error {
			exists, err := firewall.ChainExists("nat", portmapRoot)
			if err == nil && !exists {
				absent = append(absent, portmapRoot)
			}
			return err
		})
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
		errs = append(errs, n.withIPTables(removePortmapChains))
	}
	for name, table := range sharedTables() {
		if slices.Contains(absent, name) {
			errs = append(errs, removeIfEmpty(table))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return n.absentFile().Remove()
}

// removePortmapChains is safe for the plugin's other users, as it makes them again for each container.
func removePortmapChains(firewall *iptables.IPTables) error {
	if exists, err := firewall.ChainExists("nat", portmapRoot); err != nil || !exists {
		return err
	}
	// The list starts with the chain itself.
	if rules, err := firewall.List("nat", portmapRoot); err != nil || len(rules) > 1 {
		return err
	}
	const masquerade, mark = "CNI-HOSTPORT-MASQ", "CNI-HOSTPORT-SETMARK"
	toLocal := strings.Fields("-m addrtype --dst-type LOCAL -j " + portmapRoot)
	errs := []error{
		firewall.DeleteIfExists("nat", "PREROUTING", toLocal...), firewall.DeleteIfExists("nat", "OUTPUT", toLocal...),
		firewall.DeleteIfExists("nat", "POSTROUTING", "-m", "comment", "--comment", "CNI portfwd requiring masquerade", "-j", masquerade),
	}
	for _, chain := range []string{portmapRoot, masquerade, mark} {
		errs = append(errs, firewall.ClearAndDeleteChain("nat", chain))
	}
	return errors.Join(errs...)
}

// removeIfEmpty takes a table for empty if it has only iptables' own chains, with no rule and the policy to accept.
func removeIfEmpty(table *nftables.Table) error {
	conn := new(nftables.Conn)
	tables, err := conn.ListTablesOfFamily(table.Family)
	if err != nil || !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == table.Name }) {
		return err
	}
	if sets, err := conn.GetSets(table); err != nil || len(sets) > 0 {
		return err
	}
	chains, err := conn.ListChainsOfTableFamily(table.Family)
	if err != nil {
		return err
	}
	for _, chain := range chains {
		if chain.Table.Name != table.Name {
			continue
		}
		// A rule that cannot be decoded is still a rule.
		if rules, err := conn.GetRules(table, chain); err != nil || len(rules) > 0 || chain.Policy == nil || *chain.Policy != nftables.ChainPolicyAccept {
			return nil
		}
	}
	conn.DelTable(table)
	return conn.Flush()
}
