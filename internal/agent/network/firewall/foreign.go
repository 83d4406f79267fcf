package firewall

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// Exists reports whether the kernel has the table, whoever made it.
func (t Table) Exists() (bool, error) {
	tables, err := new(nftables.Conn).ListTablesOfFamily(t.Family.compile())
	if err != nil {
		return false, fmt.Errorf("listing the nftables tables: %w", err)
	}
	return slices.ContainsFunc(tables, func(table *nftables.Table) bool { return table.Name == t.Name }), nil
}

// RemoveIfEmpty takes a table for empty if it has only iptables' own chains, with no rule and the policy to accept.
func (t Table) RemoveIfEmpty() error {
	if exists, err := t.Exists(); err != nil || !exists {
		return err
	}
	conn := new(nftables.Conn)
	sets, err := conn.GetSets(t.compile())
	if err != nil {
		return fmt.Errorf("listing the sets of the table %s: %w", t, err)
	}
	chains, err := conn.ListChainsOfTableFamily(t.Family.compile())
	if err != nil {
		return fmt.Errorf("listing the chains of the table %s: %w", t, err)
	}
	inUse := func(chain *nftables.Chain) bool {
		if chain.Table.Name != t.Name {
			return false
		}
		// A rule that cannot be decoded is still a rule.
		rules, err := conn.GetRules(t.compile(), chain)
		return err != nil || len(rules) > 0 || !hasPolicy(chain, nftables.ChainPolicyAccept)
	}
	if len(sets) > 0 || slices.ContainsFunc(chains, inUse) {
		return nil
	}
	return t.Remove()
}

func hasPolicy(chain *nftables.Chain, policy nftables.ChainPolicy) bool {
	return chain.Policy != nil && *chain.Policy == policy
}

// DroppingChain is a chain that drops forwarded packets by default, through its policy or a last rule that matches all. A packet must pass those of every table.
type DroppingChain struct {
	Table Table
	Name  string
	// Empty means that it has no rule.
	Empty bool
	rules []*nftables.Rule
}

// DroppingChains lists those that see packets of the family, whoever made them.
func DroppingChains(family Family) ([]DroppingChain, error) {
	conn := new(nftables.Conn)
	chains, err := conn.ListChains()
	if err != nil {
		return nil, fmt.Errorf("listing the chains: %w", err)
	}
	families := map[nftables.TableFamily]Family{AnyFamily.compile(): AnyFamily, family.compile(): family}
	var dropping []DroppingChain
	for _, chain := range chains {
		tableFamily, seesFamily := families[chain.Table.Family]
		forwards := chain.Hooknum != nil && *chain.Hooknum == *nftables.ChainHookForward
		if !seesFamily || !forwards {
			continue
		}
		rules, err := conn.GetRules(chain.Table, chain)
		if len(rules) > 0 && refusesAll(rules[len(rules)-1]) {
			rules = rules[:len(rules)-1]
		} else if !hasPolicy(chain, nftables.ChainPolicyDrop) {
			continue
		}
		dropping = append(dropping, DroppingChain{
			Table: Table{Family: tableFamily, Name: chain.Table.Name},
			Name:  chain.Name,
			Empty: err == nil && len(rules) == 0,
			rules: rules,
		})
	}
	return dropping, nil
}

func refusesAll(rule *nftables.Rule) (refuses bool) {
	for _, step := range rule.Exprs {
		switch step := step.(type) {
		case *expr.Counter, *expr.Log:
		case *expr.Reject:
			refuses = true
		case *expr.Verdict:
			refuses = step.Kind == expr.VerdictDrop
		default:
			return false
		}
	}
	return refuses
}

// NamesLink reports whether a rule compares something with a name that starts so.
func (c DroppingChain) NamesLink(start string) bool {
	return slices.ContainsFunc(c.rules, func(rule *nftables.Rule) bool {
		return slices.ContainsFunc(rule.Exprs, func(step expr.Any) bool {
			comparison, compares := step.(*expr.Cmp)
			return compares && bytes.HasPrefix(comparison.Data, []byte(start))
		})
	})
}
