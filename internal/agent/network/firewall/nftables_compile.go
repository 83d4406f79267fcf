package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// register is the first of the 4-byte registers. A longer value goes on in the following ones.
const register = unix.NFT_REG32_00

// expressions compiles a rule for an nftables table of the family.
func (r Rule) expressions(family Family) ([]expr.Any, error) {
	if err := r.checkFamily(family); err != nil {
		return nil, err
	}
	var all []expr.Any
	for _, match := range r.Matches {
		expressions, err := match.expressions(family)
		if err != nil {
			return nil, err
		}
		all = append(all, expressions...)
	}
	for _, action := range r.Actions {
		expressions, err := action.expressions(family)
		if err != nil {
			return nil, err
		}
		all = append(all, expressions...)
	}
	return all, nil
}

func (m Match) expressions(family Family) ([]expr.Any, error) {
	isLocal := m.equals(native(unix.RTN_LOCAL))
	switch m.kind {
	case matchAll:
		return nil, nil
	case matchSource:
		return m.againstPrefix(loadAddress(Source, family, register)), nil
	case matchDestination:
		return m.againstPrefix(loadAddress(Destination, family, register)), nil
	case matchLocalSource:
		return []expr.Any{&expr.Fib{Register: register, FlagSADDR: true, ResultADDRTYPE: true}, isLocal}, nil
	case matchLocalDestination:
		return []expr.Any{&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true}, isLocal}, nil
	case matchAddressOfInLink:
		return []expr.Any{&expr.Fib{Register: register, FlagDADDR: true, FlagIIF: true, ResultADDRTYPE: true}, isLocal}, nil
	case matchProtocol:
		return []expr.Any{loadProtocol(register), m.equals([]byte{byte(m.number)})}, nil
	case matchPort:
		return []expr.Any{loadPort(register), m.equals(binary.BigEndian.AppendUint16(nil, uint16(m.number)))}, nil
	case matchSourcePort:
		port := &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Len: 2}
		return []expr.Any{port, m.equals(binary.BigEndian.AppendUint16(nil, uint16(m.number)))}, nil
	case matchState:
		return m.againstStates()
	case matchLabel:
		return m.hasAnyBit(&expr.Ct{Key: expr.CtKeyLABELS, Register: register}, Label(m.number).Bits()), nil
	case matchInLink:
		return []expr.Any{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: register}, m.equals(linkBytes(m.name))}, nil
	case matchOutLink:
		return []expr.Any{&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: register}, m.equals(linkBytes(m.name))}, nil
	case matchReplyLink:
		return []expr.Any{&expr.Fib{Register: register, FlagSADDR: true, ResultOIFNAME: true}, m.equals(linkBytes(m.name))}, nil
	case matchReplySameWay:
		return []expr.Any{&expr.Fib{Register: register, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, m.differsFrom(native(0))}, nil
	case matchListener:
		// Any value will do: the load itself ends the rule if there is no socket.
		return []expr.Any{&expr.Socket{Key: expr.SocketKeyTransparent, Register: register}, &expr.Cmp{Op: expr.CmpOpLte, Register: register, Data: []byte{1}}}, nil
	case matchVXLAN:
		id := &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 12, Len: 3}
		return []expr.Any{id, m.equals(binary.BigEndian.AppendUint32(nil, m.number)[1:])}, nil
	case matchOneIn:
		return []expr.Any{&expr.Numgen{Register: register, Modulus: m.number, Type: unix.NFT_NG_RANDOM}, m.equals(native(0))}, nil
	case matchSet:
		return append(loadKey(m.key, family), &expr.Lookup{SourceRegister: register, SetName: m.name, Invert: m.negated}), nil
	case matchPortRange:
		first, last := binary.BigEndian.AppendUint16(nil, uint16(m.number)), binary.BigEndian.AppendUint16(nil, m.last)
		return []expr.Any{loadPort(register), &expr.Range{Op: expr.CmpOpEq, Register: register, FromData: first, ToData: last}}, nil
	case matchUser:
		return []expr.Any{&expr.Meta{Key: expr.MetaKeySKUID, Register: register}, m.equals(native(m.number))}, nil
	case matchEtherType:
		return []expr.Any{&expr.Meta{Key: expr.MetaKeyPROTOCOL, Register: register}, m.equals(binary.BigEndian.AppendUint16(nil, uint16(m.number)))}, nil
	}
	return nil, fmt.Errorf("nftables has no match of kind %d", m.kind)
}

func (m Match) equals(value []byte) expr.Any {
	if m.negated {
		return &expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: value}
	}
	return &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}
}

func (m Match) differsFrom(value []byte) expr.Any {
	m.negated = !m.negated
	return m.equals(value)
}

func (m Match) againstPrefix(load expr.Any) []expr.Any {
	address := m.prefix.Masked().Addr()
	return []expr.Any{load, keepBits(net.CIDRMask(m.prefix.Bits(), address.BitLen())), m.equals(address.AsSlice())}
}

func (m Match) hasAnyBit(load expr.Any, bits []byte) []expr.Any {
	return []expr.Any{load, keepBits(bits), m.differsFrom(make([]byte, len(bits)))}
}

func (m Match) againstStates() ([]expr.Any, error) {
	states := State(m.number)
	if states == Translated {
		const destinationNAT = 1 << 5
		return m.hasAnyBit(&expr.Ct{Key: expr.CtKeySTATUS, Register: register}, native(destinationNAT)), nil
	}
	if states&Translated != 0 {
		return nil, errors.New("nftables needs a rule of its own for a translated connection")
	}
	var bits uint32
	for state, bit := range map[State]uint32{New: expr.CtStateBitNEW, Related: expr.CtStateBitRELATED, Established: expr.CtStateBitESTABLISHED} {
		if states&state != 0 {
			bits |= bit
		}
	}
	return m.hasAnyBit(&expr.Ct{Key: expr.CtKeySTATE, Register: register}, native(bits)), nil
}

func (a Action) expressions(family Family) ([]expr.Any, error) {
	translation := &expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(family.compile()), RegAddrMin: unix.NFT_REG_1}
	switch a.kind {
	case actionAccept:
		return []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}, nil
	case actionDrop:
		return []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}, nil
	case actionReturn:
		return []expr.Any{&expr.Verdict{Kind: expr.VerdictReturn}}, nil
	case actionJump:
		return []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: a.name}}, nil
	case actionGoto:
		return []expr.Any{&expr.Verdict{Kind: expr.VerdictGoto, Chain: a.name}}, nil
	case actionVerdictMap:
		lookup := &expr.Lookup{SourceRegister: register, SetName: a.name, DestRegister: unix.NFT_REG_VERDICT, IsDestRegSet: true}
		return append(loadKey(a.key, family), lookup), nil
	case actionResetTCP:
		return []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}, nil
	case actionRejectPort:
		portUnreachable := map[Family]uint8{IPv4: 3, IPv6: 4}
		return []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: portUnreachable[family]}}, nil
	case actionMasquerade, actionMasqueradeRandomly:
		return []expr.Any{&expr.Masq{FullyRandom: a.kind == actionMasqueradeRandomly}}, nil
	case actionDNAT:
		translation.RegProtoMin = unix.NFT_REG_2
		translation.Specified = true
		return []expr.Any{
			&expr.Immediate{Register: unix.NFT_REG_1, Data: a.to.Addr().AsSlice()},
			&expr.Immediate{Register: unix.NFT_REG_2, Data: binary.BigEndian.AppendUint16(nil, a.to.Port())},
			translation,
		}, nil
	case actionSNAT:
		translation.Type, translation.FullyRandom = expr.NATTypeSourceNAT, true
		return []expr.Any{&expr.Immediate{Register: unix.NFT_REG_1, Data: a.to.Addr().AsSlice()}, translation}, nil
	case actionPassUp:
		return []expr.Any{
			&expr.Immediate{Register: register, Data: []byte(a.name)},
			&expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: register, Base: expr.PayloadBaseLLHeader, Len: uint32(len(a.name))},
			&expr.Immediate{Register: register, Data: []byte{unix.PACKET_HOST}},
			&expr.Meta{Key: expr.MetaKeyPKTTYPE, Register: register, SourceRegister: true},
		}, nil
	case actionKeepDestination:
		return []expr.Any{loadAddress(Destination, family, unix.NFT_REG_1), translation}, nil
	case actionSetLabel:
		return []expr.Any{
			&expr.Immediate{Register: register, Data: a.label.Bits()},
			&expr.Ct{Key: expr.CtKeyLABELS, Register: register, SourceRegister: true},
		}, nil
	case actionSetMark:
		return replaceMarkBits(a.mark, a.mark), nil
	case actionClearMark:
		return replaceMarkBits(a.mark, 0), nil
	case actionRememberSource:
		update := &expr.Dynset{SrcRegKey: register, SetName: a.name, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: a.timeout}
		return []expr.Any{loadAddress(Source, family, register), update}, nil
	}
	return nil, fmt.Errorf("nftables has no action of kind %d", a.kind)
}

func replaceMarkBits(bits, value uint32) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyMARK, Register: register},
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: 4, Mask: native(^bits), Xor: native(value)},
		&expr.Meta{Key: expr.MetaKeyMARK, Register: register, SourceRegister: true},
	}
}

// loadKey puts the fields in a row of registers.
func loadKey(key Key, family Family) []expr.Any {
	var loads []expr.Any
	next := uint32(register)
	if key&InLink != 0 {
		loads = append(loads, &expr.Meta{Key: expr.MetaKeyIIFNAME, Register: next})
		next += unix.IFNAMSIZ / 4
	}
	for _, field := range []Key{Source, ARPSender, Destination} {
		if key&field != 0 {
			load := loadAddress(field, family, next)
			loads = append(loads, load)
			next += load.Len / 4
		}
	}
	if key&Service != 0 {
		loads = append(loads, loadProtocol(next), loadPort(next+1))
	}
	return loads
}

func loadAddress(field Key, family Family, into uint32) *expr.Payload {
	load := &expr.Payload{DestRegister: into, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: net.IPv4len}
	if family == IPv6 {
		load.Offset, load.Len = 8, net.IPv6len
	}
	if field == ARPSender {
		load.Offset = 14
	}
	// In both headers the receiver follows the sender.
	if field == Destination {
		load.Offset += load.Len
	}
	return load
}

func loadProtocol(into uint32) expr.Any { return &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: into} }

func loadPort(into uint32) expr.Any {
	return &expr.Payload{DestRegister: into, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
}

func keepBits(mask []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))}
}

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

// linkBytes pads a whole name, so that it matches no longer one.
func linkBytes(name string) []byte {
	if start, isWildcard := strings.CutSuffix(name, "+"); isWildcard {
		return []byte(start)
	}
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return padded
}
