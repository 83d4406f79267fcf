package isolation

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"github.com/google/nftables"

	"berth/internal/agent/network/firewall"
)

// elementsAtOnce keeps a list of elements within the 64 KiB of a netlink attribute.
const elementsAtOnce = 1000

// Table is all that one table holds.
type Table struct {
	name           string
	sets           map[string][]netip.Prefix
	entry, senders []firewall.Rule
}

// Equal reports whether writing one in place of the other would change nothing.
func (t Table) Equal(other Table) bool { return reflect.DeepEqual(t, other) }

func tableNamed(name string) *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: name}
}

// Write replaces the table's contents in one transaction.
func (t Table) Write() error {
	conn, err := firewall.Connect()
	if err != nil {
		return err
	}
	table := conn.AddTable(tableNamed(t.name))
	conn.FlushTable(table)
	var errs []error
	for name, prefixes := range t.sets {
		set := &nftables.Set{Table: table, Name: name, KeyType: nftables.TypeIPAddr, Interval: true}
		errs = append(errs, conn.AddSet(set, nil))
		conn.FlushSet(set)
		for elements := range slices.Chunk(intervals(prefixes), elementsAtOnce) {
			errs = append(errs, conn.SetAddElements(set, elements))
		}
	}
	fill := func(chain *nftables.Chain, rules []firewall.Rule) {
		conn.AddChain(chain)
		for _, r := range rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: r})
		}
	}
	fill(&nftables.Chain{Table: table, Name: sendersChain}, t.senders)
	fill(&nftables.Chain{
		Table: table, Name: entryChain, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityFilter,
	}, t.entry)
	err = errors.Join(errs...)
	if err == nil {
		err = firewall.Commit(conn)
	}
	if err != nil {
		return fmt.Errorf("cannot write the nftables table %s: %w; Berth's networks need a kernel with nf_tables, nft_ct and nft_fib", t.name, err)
	}
	return nil
}

// Present reports whether the kernel has the table with all of its rules.
func (t Table) Present() bool {
	whole := func(chain string, wanted []firewall.Rule) bool {
		rules, err := new(nftables.Conn).GetRules(tableNamed(t.name), &nftables.Chain{Name: chain})
		return err == nil && len(rules) == len(wanted)
	}
	return whole(entryChain, t.entry) && whole(sendersChain, t.senders)
}

// Remove deletes a table. One that is not there is a success.
func Remove(name string) error { return firewall.RemoveTable(tableNamed(name)) }

// intervals is pure. The kernel refuses intervals that overlap, so a prefix within another is left out.
func intervals(prefixes []netip.Prefix) (elements []nftables.SetElement) {
	var last netip.Prefix
	for _, prefix := range slices.SortedFunc(slices.Values(prefixes), byStart) {
		if !prefix.Addr().Is4() || last.Overlaps(prefix) {
			continue
		}
		last = prefix
		elements = append(elements, nftables.SetElement{Key: prefix.Masked().Addr().AsSlice()})
		// An interval that includes the last of all addresses has no end.
		if end := lastOf(prefix).Next(); end.IsValid() {
			elements = append(elements, nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
		}
	}
	return elements
}

// byStart puts a prefix before those within it.
func byStart(a, b netip.Prefix) int {
	if order := a.Masked().Addr().Compare(b.Masked().Addr()); order != 0 {
		return order
	}
	return a.Bits() - b.Bits()
}

func lastOf(prefix netip.Prefix) netip.Addr {
	address := prefix.Addr().As4()
	for bit := prefix.Bits(); bit < 32; bit++ {
		address[bit/8] |= 0x80 >> (bit % 8)
	}
	return netip.AddrFrom4(address)
}
