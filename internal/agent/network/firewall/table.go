package firewall

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

// Table names a table of nftables.
type Table struct {
	Family Family
	Name   string
}

// String is the table as nft names it, such as "ip berth".
func (t Table) String() string { return t.Family.String() + " " + t.Name }

func (t Table) compile() *nftables.Table {
	return &nftables.Table{Family: t.Family.compile(), Name: t.Name}
}

func (f Family) compile() nftables.TableFamily {
	return [...]nftables.TableFamily{
		AnyFamily: nftables.TableFamilyINet, IPv4: nftables.TableFamilyIPv4, IPv6: nftables.TableFamilyIPv6, Bridge: nftables.TableFamilyBridge,
	}[f]
}

// Hook is a place on a packet's way through the kernel, and what a chain does there.
type Hook int

// A chain with NoHook sees only what other chains send to it.
const (
	NoHook Hook = iota
	FilterPrerouting
	FilterInput
	FilterForward
	FilterOutput
	FilterPostrouting
	NATPrerouting
	NATOutput
	NATPostrouting
	BridgePrerouting
)

// Chain is a chain with its rules.
type Chain struct {
	Name string
	Hook Hook
	// Ahead is how far it comes before iptables' own chain on that hook.
	Ahead int32
	Rules []Rule
}

func (c Chain) equal(other Chain) bool {
	return c.Name == other.Name && c.Hook == other.Hook && c.Ahead == other.Ahead && slices.EqualFunc(c.Rules, other.Rules, Rule.Equal)
}

func (c Chain) compile(table Table) *nftables.Chain {
	chain := &nftables.Chain{Table: table.compile(), Name: c.Name}
	attach := func(kind nftables.ChainType, hook *nftables.ChainHook, ofIPTables *nftables.ChainPriority) {
		chain.Type, chain.Hooknum = kind, hook
		chain.Priority = nftables.ChainPriorityRef(*ofIPTables - nftables.ChainPriority(c.Ahead))
	}
	switch c.Hook {
	case FilterPrerouting:
		attach(nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityFilter)
	case FilterInput:
		attach(nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter)
	case FilterForward:
		attach(nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter)
	case FilterOutput:
		attach(nftables.ChainTypeFilter, nftables.ChainHookOutput, nftables.ChainPriorityFilter)
	case FilterPostrouting:
		attach(nftables.ChainTypeFilter, nftables.ChainHookPostrouting, nftables.ChainPriorityFilter)
	case BridgePrerouting:
		// This is before br_netfilter shows a frame to the tables for IP.
		const bridgeFilter = -200
		attach(nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRef(bridgeFilter))
	case NATPrerouting:
		attach(nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest)
	case NATOutput:
		attach(nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest)
	case NATPostrouting:
		attach(nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource)
	}
	return chain
}

// Comments lists the comment of each rule that the kernel has in a chain. It fails if there is no such table.
func (t Table) Comments(chain string) ([]string, error) {
	rules, err := new(nftables.Conn).GetRules(t.compile(), &nftables.Chain{Name: chain})
	if err != nil {
		return nil, fmt.Errorf("listing the chain %s of the table %s: %w", chain, t, err)
	}
	comments := make([]string, len(rules))
	for i, rule := range rules {
		comments[i], _ = userdata.GetString(rule.UserData, userdata.TypeComment)
	}
	return comments, nil
}

// Names lists the table's chains and sets. A table that cannot be listed has none.
func (t Table) Names() (chains, sets []string) {
	conn := new(nftables.Conn)
	allChains, _ := conn.ListChainsOfTableFamily(t.Family.compile())
	for _, chain := range allChains {
		if chain.Table.Name == t.Name {
			chains = append(chains, chain.Name)
		}
	}
	allSets, _ := conn.GetSets(t.compile())
	for _, set := range allSets {
		sets = append(sets, set.Name)
	}
	return chains, sets
}

// Clear deletes the table's rules, its sets, and all chains but some. What it deletes can be added again in the same transaction.
func (t *Transaction) Clear(keep []Chain) {
	t.FlushTable()
	// A table that cannot be listed has none.
	sets, _ := new(nftables.Conn).GetSets(t.table.compile())
	for _, set := range sets {
		// Older kernels let go of a map's chains only with its elements.
		if set.IsMap {
			t.conn.FlushSet(set)
		}
		t.conn.DelSet(set)
	}
	chains, _ := t.table.Names()
	for _, name := range chains {
		if !slices.ContainsFunc(keep, func(kept Chain) bool { return kept.Name == name }) {
			t.DeleteChain(name)
		}
	}
}

// Remove takes a kernel without the table, or without nftables, for a success.
func (t Table) Remove() error {
	if _, err := new(nftables.Conn).ListTableOfFamily(t.Name, t.Family.compile()); err != nil {
		return nil
	}
	change := t.Begin()
	change.DeleteTable()
	if err := change.Commit(); err != nil {
		return fmt.Errorf("removing the nftables table %s: %w", t.Name, err)
	}
	return nil
}

// Contents is all that a table holds, for one that is small enough to be written whole at each change.
type Contents struct {
	Table Table
	// Sets hold ranges of addresses. The table takes those of its own family.
	Sets   map[string][]netip.Prefix
	Chains []Chain
}

// Equal reports whether writing one in place of the other would change nothing.
func (c Contents) Equal(other Contents) bool {
	return c.Table == other.Table && maps.EqualFunc(c.Sets, other.Sets, slices.Equal) && slices.EqualFunc(c.Chains, other.Chains, Chain.equal)
}

// Write replaces the table's rules and elements in one transaction. A chain must come after those that it leads to.
func (c Contents) Write() error {
	change := c.Table.Begin()
	change.AddTable()
	change.FlushTable()
	for name, prefixes := range c.Sets {
		change.SetPrefixes(name, prefixes)
	}
	for _, chain := range c.Chains {
		change.AddChain(chain)
	}
	return change.Commit()
}

// Present reports whether the kernel has each chain with as many rules as it should.
func (c Contents) Present() bool {
	for _, chain := range c.Chains {
		if comments, err := c.Table.Comments(chain.Name); err != nil || len(comments) != len(chain.Rules) {
			return false
		}
	}
	return true
}
