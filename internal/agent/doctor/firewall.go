package doctor

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"berth/internal/agent/host/node"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/firewalld"
	"berth/internal/agent/network/podnet"
)

func (e examination) checkFirewall(ctx context.Context) []Finding {
	if !isRoot() {
		return needsRoot("the firewall")
	}
	filter, err := firewall.Filter.List(ctx)
	if err == nil {
		_, err = firewall.NAT.List(ctx)
	}
	routed := e.servesCluster()
	// Of a network that cannot be described, the check of the plugins tells.
	network, _ := e.Network.Describe(routed, false)
	var problems []Finding
	works := "iptables works"
	switch {
	case errors.Is(err, exec.ErrNotFound) && !network.BuiltIn:
		problems = warning("iptables is not in the PATH, and most CNI plugins call it", "install the package iptables")
	case firewall.IPTablesUnusable(err):
		works = "nftables takes the place of iptables"
	case err != nil:
		problems = failed(err.Error(), "if the kernel has been upgraded, reboot, so that it can load its netfilter modules")
	case !network.BuiltIn && filter.Policies["FORWARD"] == "DROP" && !slices.Contains(network.Plugins, "firewall"):
		problems = warning("the FORWARD chain drops by default, and Berth sets no rules for your own CNI configuration", "add the firewall plugin to it")
	}
	if e.Kubeconfig != "" && e.Port != 0 && !routed && filter.Policies["INPUT"] == "DROP" && !namesPort(filter, e.Port) {
		problems = append(problems, warning(fmt.Sprintf("the INPUT chain drops by default, and no rule names port %d", e.Port),
			fmt.Sprintf("let the control plane reach TCP port %d", e.Port))...)
	}
	if firewalld.Running() {
		problems = append(problems, e.checkFirewalld(routed, network)...)
		works += ", firewalld gets policies for Berth"
	}
	return orFine(append(problems, e.checkOtherTables(routed)...), works+", and no other table drops forwarded packets by default")
}

func (e examination) checkFirewalld(routed bool, network podnet.Description) []Finding {
	attached, _ := e.Network.AttachedCount()
	switch {
	case !network.BuiltIn:
		return warning("firewalld runs, and Berth does not have it pass the traffic of your own CNI configuration", "add the firewall plugin to it, or trust its range in firewalld")
	case (attached > 0 || routed && node.Holder(e.LockFile) > 0) && !firewalld.Loaded():
		return failedWith(firewalld.ErrNeedsReload, "")
	}
	return nil
}

func namesPort(listing firewall.Listing, port uint16) bool {
	for _, rules := range listing.Rules {
		if slices.ContainsFunc(rules, func(rule string) bool { return strings.Contains(rule, fmt.Sprint(port)) }) {
			return true
		}
	}
	return false
}

// checkOtherTables looks for what Berth's rules cannot overrule: a packet must pass the chains of every nftables table.
func (e examination) checkOtherTables(routed bool) (problems []Finding) {
	chains, err := firewall.DroppingChains(firewall.IPv4)
	if err != nil && (routed || e.Network.BuiltIn()) {
		return failed("Berth's networks need nftables, which does not answer: "+err.Error(), "load the kernel module nf_tables")
	}
	links := podnet.BridgeName
	if routed {
		links = "veth*"
	}
	remedy := fmt.Sprintf(`add the rules 'iifname "%s" accept' and 'oifname "%[1]s" accept' to that chain, in /etc/nftables.conf too`, links)
	for _, chain := range chains {
		name := chain.Table.String() + " " + chain.Name
		switch {
		case name == "ip filter FORWARD":
			// It is iptables' own, where Berth has its rules.
		case chain.Table == firewalld.Table():
		case chain.Empty:
			problems = append(problems, failed("the nftables chain "+name+" drops every forwarded packet", remedy)...)
		case !chain.NamesLink(strings.TrimSuffix(links, "*")):
			problems = append(problems, warning("the nftables chain "+name+" drops by default, and no rule of it names "+links, remedy)...)
		}
	}
	return problems
}
