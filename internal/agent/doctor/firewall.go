package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"berth/internal/agent/network/podnet"
)

func (e examination) checkFirewall(ctx context.Context) []Finding {
	if !isRoot() {
		return needsRoot("the firewall")
	}
	filter, err := listRules(ctx, "filter")
	if err == nil {
		_, err = listRules(ctx, "nat")
	}
	routed := e.servesCluster()
	// Of a survey that fails, the check of the plugins tells.
	survey, _ := e.Network.Survey(routed, false)
	var problems []Finding
	switch {
	case errors.Is(err, exec.ErrNotFound) && !survey.BuiltIn && !routed:
		problems = warning("iptables is not in the PATH, and most CNI plugins call it", "install the package iptables")
	case errors.Is(err, exec.ErrNotFound):
		problems = failed("iptables is not in the PATH", "install the package iptables")
	case err != nil:
		problems = failed(err.Error(), "if the kernel has been upgraded, reboot, so that it can load its netfilter modules")
	case !survey.BuiltIn && strings.Contains(filter, "-P FORWARD DROP") && !slices.Contains(survey.Plugins, "firewall"):
		problems = warning("the FORWARD chain drops by default, and Berth sets no rules for your own CNI configuration", "add the firewall plugin to it")
	}
	if e.Kubeconfig != "" && e.Port != 0 && strings.Contains(filter, "-P INPUT DROP") && !strings.Contains(filter, fmt.Sprint(e.Port)) {
		problems = append(problems, warning(fmt.Sprintf("the INPUT chain drops by default, and no rule names port %d", e.Port),
			fmt.Sprintf("let the control plane reach TCP port %d, and the other nodes UDP ports %d and 4789", e.Port, e.ClusterNetwork.DrainPort))...)
	}
	return orFine(append(problems, e.checkOtherTables(routed)...), "iptables works, and no other table drops forwarded packets by default")
}

func listRules(ctx context.Context, table string) (string, error) {
	output, err := exec.CommandContext(ctx, "iptables", "--wait", "3", "--table", table, "--list-rules").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("iptables cannot list its table %s: %w: %s", table, err, bytes.TrimSpace(output))
	}
	return string(output), nil
}

// checkOtherTables looks for what Berth's rules cannot overrule: a packet must pass the chains of every nftables table.
func (e examination) checkOtherTables(routed bool) (problems []Finding) {
	conn := &nftables.Conn{}
	chains, err := conn.ListChains()
	if err != nil && (routed || e.Network.BuiltIn()) {
		return failed("Berth's networks need nftables, which does not answer: "+err.Error(), "load the kernel module nf_tables")
	}
	links := podnet.BridgeName
	if routed {
		links = "veth*"
	}
	for _, chain := range chains {
		family, concernsIPv4 := map[nftables.TableFamily]string{nftables.TableFamilyINet: "inet", nftables.TableFamilyIPv4: "ip"}[chain.Table.Family]
		isIPTables := family == "ip" && chain.Table.Name == "filter" && chain.Name == "FORWARD"
		if !concernsIPv4 || isIPTables || chain.Hooknum == nil || *chain.Hooknum != *nftables.ChainHookForward || chain.Policy == nil || *chain.Policy != nftables.ChainPolicyDrop {
			continue
		}
		name := fmt.Sprint(family, " ", chain.Table.Name, " ", chain.Name)
		remedy := fmt.Sprintf(`add the rules 'iifname "%s" accept' and 'oifname "%[1]s" accept' to that chain, in /etc/nftables.conf too`, links)
		switch rules, err := conn.GetRules(chain.Table, chain); {
		case err == nil && len(rules) == 0:
			problems = append(problems, failed("the nftables chain "+name+" drops every forwarded packet", remedy)...)
		case !namesLink(rules, strings.TrimSuffix(links, "*")):
			problems = append(problems, warning("the nftables chain "+name+" drops by default, and no rule of it names "+links, remedy)...)
		}
	}
	return problems
}

func namesLink(rules []*nftables.Rule, link string) bool {
	return slices.ContainsFunc(rules, func(rule *nftables.Rule) bool {
		return slices.ContainsFunc(rule.Exprs, func(step expr.Any) bool {
			comparison, compares := step.(*expr.Cmp)
			return compares && bytes.HasPrefix(comparison.Data, []byte(link))
		})
	})
}
