package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// socketBuffer must hold a whole transaction, and the kernel's answer to each rule. It is a limit, and takes no memory.
	socketBuffer  = 512 << 20
	kernelTimeout = time.Minute
	// elementsAtOnce keeps a list of elements within the 64 KiB of a netlink attribute.
	elementsAtOnce = 500
)

// Transaction changes one table, as a whole or not at all. Commit reports the errors of its other methods.
// The kernel goes in order: nothing can be named before it exists, or deleted while it is named.
type Transaction struct {
	conn  *nftables.Conn
	table Table
	err   error
}

// Begin starts a transaction of any size.
func (t Table) Begin() *Transaction {
	// This fails only for a lasting connection.
	conn, _ := nftables.New(nftables.WithSockOptions(widen))
	change := &Transaction{conn: conn, table: t}
	if t.Family == AnyFamily {
		change.err = fmt.Errorf("the table %s has no address family", t.Name)
	}
	return change
}

func widen(conn *netlink.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return fmt.Errorf("widening the netlink socket: %w", err)
	}
	return errors.Join(conn.SetDeadline(time.Now().Add(kernelTimeout)), raw.Control(func(socket uintptr) {
		// In a user namespace only the plain options work, up to the machine's limit.
		for _, option := range []int{unix.SO_SNDBUF, unix.SO_RCVBUF, unix.SO_SNDBUFFORCE, unix.SO_RCVBUFFORCE} {
			_ = unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, option, socketBuffer)
		}
	}))
}

// Commit makes the changes take effect.
func (t *Transaction) Commit() error {
	if t.err != nil {
		return t.err
	}
	if err := t.conn.Flush(); err != nil {
		// Each message that follows a failed one adds a line.
		first, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(first)
	}
	return nil
}

// fail keeps the first error.
func (t *Transaction) fail(what, name string, err error) {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("compiling the %s %s: %w", what, name, err)
	}
}

// AddTable is no error for a table that exists.
func (t *Transaction) AddTable() { t.conn.AddTable(t.table.compile()) }

// FlushTable deletes the rules, and leaves the chains, the sets and their elements.
func (t *Transaction) FlushTable() { t.conn.FlushTable(t.table.compile()) }

// DeleteTable deletes the table with all that it holds.
func (t *Transaction) DeleteTable() { t.conn.DelTable(t.table.compile()) }

// AddChain adds a chain, unless it exists, and appends its rules.
func (t *Transaction) AddChain(chain Chain) {
	t.conn.AddChain(chain.compile(t.table))
	t.appendRules(chain)
}

// ReplaceRules gives a chain that exists these rules alone.
func (t *Transaction) ReplaceRules(chain Chain) {
	t.conn.FlushChain(chain.compile(t.table))
	t.appendRules(chain)
}

func (t *Transaction) appendRules(chain Chain) {
	compiled := chain.compile(t.table)
	for _, rule := range chain.Rules {
		expressions, err := rule.expressions(t.table.Family)
		t.fail("chain", chain.Name, err)
		added := &nftables.Rule{Table: compiled.Table, Chain: compiled, Exprs: expressions}
		if rule.Comment != "" {
			added.UserData = userdata.AppendString(nil, userdata.TypeComment, rule.Comment)
		}
		t.conn.AddRule(added)
	}
}

// DeleteChain deletes a chain to which nothing leads.
func (t *Transaction) DeleteChain(name string) { t.conn.DelChain(Chain{Name: name}.compile(t.table)) }

// AddSet is no error for a set that exists, which keeps its elements.
func (t *Transaction) AddSet(set Set) {
	t.fail("set", set.Name, t.conn.AddSet(set.compile(t.table), nil))
}

// FlushSet deletes a set's elements.
func (t *Transaction) FlushSet(set Set) { t.conn.FlushSet(set.compile(t.table)) }

// DeleteSet deletes a set that no rule names.
func (t *Transaction) DeleteSet(set Set) { t.conn.DelSet(set.compile(t.table)) }

// AddElement adds entries to a set.
func (t *Transaction) AddElement(set Set, elements ...Element) {
	for chunk := range slices.Chunk(elements, elementsAtOnce) {
		t.fail("set", set.Name, t.conn.SetAddElements(set.compile(t.table), t.compileElements(set, chunk)))
	}
}

// DeleteElement deletes the entries with the elements' keys.
func (t *Transaction) DeleteElement(set Set, elements ...Element) {
	for chunk := range slices.Chunk(elements, elementsAtOnce) {
		keys := t.compileElements(set, chunk)
		for i := range keys {
			keys[i].VerdictData = nil
		}
		t.fail("set", set.Name, t.conn.SetDeleteElements(set.compile(t.table), keys))
	}
}

func (t *Transaction) compileElements(set Set, elements []Element) []nftables.SetElement {
	compiled := make([]nftables.SetElement, len(elements))
	for i, element := range elements {
		var err error
		compiled[i], err = element.compile(set.Key, t.table.Family)
		t.fail("set", set.Name, err)
	}
	return compiled
}

// SetPrefixes makes a set hold these ranges alone. It serves lookups of the sender and of the receiver alike.
func (t *Transaction) SetPrefixes(name string, prefixes []netip.Prefix) {
	set := Set{Name: name, Key: Source, Kind: intervalSet}
	t.AddSet(set)
	t.FlushSet(set)
	for elements := range slices.Chunk(intervals(prefixes, t.table.Family), elementsAtOnce) {
		t.fail("set", name, t.conn.SetAddElements(set.compile(t.table), elements))
	}
}
