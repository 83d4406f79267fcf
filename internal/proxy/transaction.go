package proxy

import (
	"errors"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	tableName = "berth"
	// socketBuffer must hold a whole transaction, and the kernel's answer to each rule. It is a limit, and takes no memory.
	socketBuffer  = 512 << 20
	kernelTimeout = time.Minute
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
	conn, err := nftables.New(nftables.WithSockOptions(widen))
	t := &transaction{Conn: conn, table: &nftables.Table{Family: nftables.TableFamilyIPv4, Name: tableName}, sets: fixedSets()}
	for name, set := range t.sets {
		set.Table, set.Name = t.table, name
	}
	return t, err
}

func widen(conn *netlink.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(conn.SetDeadline(time.Now().Add(kernelTimeout)), raw.Control(func(socket uintptr) {
		// In a user namespace only the plain options work, up to the machine's limit.
		for _, option := range []int{unix.SO_SNDBUF, unix.SO_RCVBUF, unix.SO_SNDBUFFORCE, unix.SO_RCVBUFFORCE} {
			_ = unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, option, socketBuffer)
		}
	}))
}

func (t *transaction) note(err error) { t.err = errors.Join(t.err, err) }

func (t *transaction) commit() error {
	if t.err != nil {
		return t.err
	}
	if err := t.Flush(); err != nil {
		// Each message that follows a failed one adds a line.
		first, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(first)
	}
	return nil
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
