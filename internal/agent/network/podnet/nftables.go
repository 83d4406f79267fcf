package podnet

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"berth/internal/agent/network/firewall"
)

// ownTable takes the place of iptables' tables on a machine that lacks the program or its extension modules, as RHEL 10 does.
// Docker and ufw need those too, so such a machine has no policy of theirs to overrule.
func ownTable() firewall.Table { return firewall.Table{Family: firewall.IPv4, Name: "berth-forward"} }

// setOwnTable keeps the chains that it has no use for, which may be another agent's.
func (n *Network) setOwnTable(now needs) error {
	links, err := listMachineLinks()
	if err != nil {
		return err
	}
	var chains []firewall.Chain
	for _, chain := range n.forwardChains(now, links, nil) {
		chains = append(chains, firewall.Chain{Name: chain.name, Rules: chain.rules})
	}
	present, _ := ownTable().Names()
	forward := firewall.Chain{Name: "forward", Hook: firewall.FilterForward}
	for _, name := range hookedChains() {
		if slices.Contains(present, name) || slices.ContainsFunc(chains, func(c firewall.Chain) bool { return c.Name == name }) {
			forward.Rules = append(forward.Rules, firewall.Always(firewall.Jump(name)))
		}
	}
	chains = append(chains, forward)
	if now.bridged {
		byTable := map[firewall.IPTable][]firewall.Rule{}
		for _, shared := range n.bridge.rules() {
			byTable[shared.table] = append(byTable[shared.table], shared.rule)
		}
		chains = append(chains,
			firewall.Chain{Name: "bridge-input", Hook: firewall.FilterInput, Rules: byTable[firewall.Filter]},
			firewall.Chain{Name: "bridge-postrouting", Hook: firewall.NATPostrouting, Rules: byTable[firewall.NAT]})
	}
	if now.serves {
		chains = append(chains,
			firewall.Chain{Name: "cluster-input", Hook: firewall.FilterInput, Rules: now.inputRules()},
			firewall.Chain{Name: "cluster-postrouting", Hook: firewall.NATPostrouting, Rules: now.masqueradeRules()})
	}
	return writeChains(chains)
}

// writeChains writes nothing if the kernel has them, which it tells by a hash in each rule's comment.
func writeChains(chains []firewall.Chain) error {
	change, outdated := ownTable().Begin(), false
	change.AddTable()
	for _, chain := range chains {
		stamp := fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%v", chain.Rules)))
		var rules []firewall.Rule
		for _, rule := range chain.Rules {
			rules = append(rules, rule.Commented(stamp).ForNFTables()...)
		}
		comments, err := ownTable().Comments(chain.Name)
		outdated = outdated || err != nil || !slices.Equal(comments, slices.Repeat([]string{stamp}, len(rules)))
		chain.Rules = nil
		change.AddChain(chain)
		chain.Rules = rules
		change.ReplaceRules(chain)
	}
	if !outdated {
		return nil
	}
	if err := change.Commit(); err != nil {
		return fmt.Errorf("cannot write the nftables table %s: %w; Berth's networks need a kernel with nf_tables, nft_ct, nft_nat and nft_masq", ownTable().Name, err)
	}
	return nil
}
