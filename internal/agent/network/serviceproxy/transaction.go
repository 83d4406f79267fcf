package serviceproxy

import (
	"errors"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"

	"berth/internal/agent/network/firewall"
)

const (
	tableName = "berth"
	// maxSticky is how many clients one endpoint remembers.
	maxSticky = 65535
)

// transaction takes effect as a whole or not at all.
type transaction struct {
	*nftables.Conn
	table *nftables.Table
	sets  map[string]*nftables.Set
	err   error
}

func begin() (*transaction, error) {
	conn, err := firewall.Connect()
	t := &transaction{Conn: conn, table: &nftables.Table{Family: nftables.TableFamilyIPv4, Name: tableName}, sets: fixedSets()}
	for name, set := range t.sets {
		set.Table, set.Name = t.table, name
	}
	return t, err
}

func (t *transaction) note(err error) { t.err = errors.Join(t.err, err) }

func (t *transaction) commit() error {
	if t.err != nil {
		return t.err
	}
	return firewall.Commit(t.Conn)
}

func (t *transaction) named(name string) *nftables.Chain {
	return &nftables.Chain{Table: t.table, Name: name}
}

// fill adds a chain, or replaces the rules of one that exists.
func (t *transaction) fill(c chain, comment string, exists bool) {
	if c.Table = t.table; exists {
		t.FlushChain(&c.Chain)
	} else {
		t.AddChain(&c.Chain)
	}
	for i, r := range c.rules {
		added := &nftables.Rule{Table: t.table, Chain: &c.Chain, Exprs: r}
		if i == 0 && comment != "" {
			added.UserData = userdata.AppendString(nil, userdata.TypeComment, comment)
		}
		t.AddRule(added)
	}
}

func (t *transaction) affinity(name string) *nftables.Set {
	return &nftables.Set{Table: t.table, Name: name, KeyType: nftables.TypeIPAddr, Dynamic: true, HasTimeout: true, Size: maxSticky}
}

func (p part) elements() []nftables.SetElement {
	element := nftables.SetElement{Key: []byte(p.key)}
	if p.chain != "" {
		element.VerdictData = &expr.Verdict{Kind: expr.VerdictGoto, Chain: p.chain}
	}
	return []nftables.SetElement{element}
}

func (t *transaction) add(p part) {
	if p.key == "" {
		t.note(t.AddSet(t.affinity(p.set), nil))
	} else {
		t.note(t.SetAddElements(t.sets[p.set], p.elements()))
	}
}

func (t *transaction) remove(p part) {
	if p.chain = ""; p.key == "" {
		t.DelSet(t.affinity(p.set))
	} else {
		t.note(t.SetDeleteElements(t.sets[p.set], p.elements()))
	}
}
