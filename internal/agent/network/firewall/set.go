package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
)

// Key names the fields of a packet that are looked up in a set, in this order.
type Key uint8

// InLink is the link by which it came, ARPSender takes the place of Source in ARP, and Service is the protocol with the receiver's port.
const (
	InLink Key = 1 << iota
	Source
	ARPSender
	Destination
	Service
)

// SetKind says what a set holds.
type SetKind int

const (
	// PlainSet holds keys.
	PlainSet SetKind = iota
	// VerdictMap holds a chain for each key. It cannot be asked whether it has a key.
	VerdictMap
	// DynamicSet holds the addresses that rules have put there, each for a time.
	DynamicSet
	intervalSet
)

// Set is a named set of a table.
type Set struct {
	Name string
	Key  Key
	Kind SetKind
	// Size is the most that a DynamicSet holds.
	Size uint32
}

// Element is an entry of a set. Only the fields of the set's Key count.
type Element struct {
	Link                string
	Source, Destination netip.Addr
	Protocol            byte
	Port                uint16
	// Goto is the chain of an entry in a VerdictMap.
	Goto string
}

func (s Set) compile(table Table) *nftables.Set {
	address := nftables.TypeIPAddr
	if table.Family == IPv6 {
		address = nftables.TypeIP6Addr
	}
	var fields []nftables.SetDatatype
	if s.Key&InLink != 0 {
		fields = append(fields, nftables.TypeIFName)
	}
	if s.Key&Source != 0 {
		fields = append(fields, address)
	}
	if s.Key&Destination != 0 {
		fields = append(fields, address)
	}
	if s.Key&Service != 0 {
		fields = append(fields, nftables.TypeInetProto, nftables.TypeInetService)
	}
	set := &nftables.Set{Table: table.compile(), Name: s.Name, KeyType: fields[0]}
	if len(fields) > 1 {
		set.KeyType = nftables.MustConcatSetType(fields...)
	}
	// nft would otherwise list the name backwards.
	if s.Key == InLink {
		set.KeyByteOrder = binaryutil.NativeEndian
	}
	switch s.Kind {
	case VerdictMap:
		set.IsMap, set.DataType = true, nftables.TypeVerdict
	case DynamicSet:
		set.Dynamic = true
		set.HasTimeout = true
		set.Size = s.Size
	case intervalSet:
		set.Interval = true
	}
	return set
}

// compile pads each field to a register.
func (e Element) compile(key Key, family Family) (nftables.SetElement, error) {
	var addresses []netip.Addr
	if key&Source != 0 {
		addresses = append(addresses, e.Source)
	}
	if key&Destination != 0 {
		addresses = append(addresses, e.Destination)
	}
	var element nftables.SetElement
	if key&InLink != 0 {
		element.Key = linkBytes(e.Link)
	}
	if family == Bridge {
		family = IPv4
	}
	for _, address := range addresses {
		if FamilyOf(address) != family {
			return element, fmt.Errorf("the address %s cannot go into a set of the family %s", address, family)
		}
		element.Key = append(element.Key, address.AsSlice()...)
	}
	if key&Service != 0 {
		element.Key = append(element.Key, e.Protocol, 0, 0, 0, byte(e.Port>>8), byte(e.Port), 0, 0)
	}
	if e.Goto != "" {
		element.VerdictData = &expr.Verdict{Kind: expr.VerdictGoto, Chain: e.Goto}
	}
	return element, nil
}

// intervals takes the prefixes of one family. The kernel refuses intervals that overlap, so a prefix within another is left out.
func intervals(prefixes []netip.Prefix, family Family) []nftables.SetElement {
	var elements []nftables.SetElement
	var last netip.Prefix
	for _, prefix := range slices.SortedFunc(slices.Values(prefixes), byStart) {
		if FamilyOf(prefix.Addr()) != family || last.Overlaps(prefix) {
			continue
		}
		last = prefix
		elements = append(elements, nftables.SetElement{Key: prefix.Masked().Addr().AsSlice()})
		// An interval that includes the last of all addresses has no end.
		if end := LastOf(prefix).Next(); end.IsValid() {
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

// LastOf is the last address of a range.
func LastOf(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < prefix.Addr().BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}
