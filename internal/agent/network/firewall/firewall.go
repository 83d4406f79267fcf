// Package firewall spells nftables rules. Each function gives the instructions for one phrase of nft's language.
package firewall

import (
	"encoding/binary"
	"net"
	"net/netip"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Rule is a run of instructions.
type Rule = []expr.Any

// Word is the first of the 4-byte registers. A key of several fields takes the following ones.
const Word = unix.NFT_REG32_00

// Source loads the sender's address.
func Source(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
}

// Destination loads the receiver's address.
func Destination(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4}
}

// ProtocolAndPort loads the protocol and, into the next register, the receiver's port.
func ProtocolAndPort(register uint32) Rule {
	return Rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register}, destinationPort(register + 1)}
}

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

func compare(op expr.CmpOp, value []byte) expr.Any {
	return &expr.Cmp{Op: op, Register: Word, Data: value}
}

func mask(keep, flip []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: Word, DestRegister: Word, Len: 4, Mask: keep, Xor: flip}
}

// Outside matches every address if the prefix is not valid.
func Outside(load func(uint32) expr.Any, prefix netip.Prefix) Rule {
	if !prefix.IsValid() {
		return nil
	}
	return againstPrefix(expr.CmpOpNeq, load, prefix)
}

// Within matches the addresses of a valid prefix.
func Within(load func(uint32) expr.Any, prefix netip.Prefix) Rule {
	return againstPrefix(expr.CmpOpEq, load, prefix)
}

func againstPrefix(op expr.CmpOp, load func(uint32) expr.Any, prefix netip.Prefix) Rule {
	return Rule{load(Word), mask(net.CIDRMask(prefix.Bits(), 32), native(0)), compare(op, prefix.Addr().AsSlice())}
}

// Only is the prefix of one address.
func Only(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// Loopback is the range of a machine's own addresses.
func Loopback() netip.Prefix { return netip.MustParsePrefix("127.0.0.0/8") }

// PortIs matches the receiver's port. It must follow ProtocolIs.
func PortIs(port uint16) Rule {
	return Rule{destinationPort(Word), compare(expr.CmpOpEq, binary.BigEndian.AppendUint16(nil, port))}
}

func destinationPort(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
}

// ProtocolIs takes an IP protocol number.
func ProtocolIs(protocol byte) Rule {
	return Rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: Word}, compare(expr.CmpOpEq, []byte{protocol})}
}

// ToThisNode leaves out loopback, whose addresses cannot be sent on to a pod.
func ToThisNode() Rule { return append(Outside(Destination, Loopback()), ToLocal()...) }

// ToLocal matches a receiver that is the node, on loopback too.
func ToLocal() Rule {
	return Rule{&expr.Fib{Register: Word, FlagDADDR: true, ResultADDRTYPE: true}, compare(expr.CmpOpEq, native(unix.RTN_LOCAL))}
}

// NotFromThisNode matches a sender that has none of the node's addresses.
func NotFromThisNode() Rule {
	return Rule{&expr.Fib{Register: Word, FlagSADDR: true, ResultADDRTYPE: true}, compare(expr.CmpOpNeq, native(unix.RTN_LOCAL))}
}

// ConnectionHas matches if any of the bits is set.
func ConnectionHas(key expr.CtKey, bits uint32) Rule {
	return Rule{&expr.Ct{Key: key, Register: Word}, mask(native(bits), native(0)), compare(expr.CmpOpNeq, native(0))}
}

// UnderWay matches a packet of a connection that has been answered, and the errors about one.
func UnderWay() Rule {
	return ConnectionHas(expr.CtKeySTATE, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED)
}

// Translated matches a connection that a DNAT has sent elsewhere.
func Translated() Rule {
	const destinationNAT = 1 << 5
	return ConnectionHas(expr.CtKeySTATUS, destinationNAT)
}

// VXLANIs matches the ID in a UDP datagram that is VXLAN.
func VXLANIs(id uint32) Rule {
	return Rule{
		&expr.Payload{DestRegister: Word, Base: expr.PayloadBaseTransportHeader, Offset: 12, Len: 3},
		compare(expr.CmpOpEq, binary.BigEndian.AppendUint32(nil, id)[1:]),
	}
}

// OneIn matches at random.
func OneIn(n int) Rule {
	if n == 1 {
		return nil
	}
	return Rule{&expr.Numgen{Register: Word, Modulus: uint32(n), Type: unix.NFT_NG_RANDOM}, compare(expr.CmpOpEq, native(0))}
}

// In matches if a set has the key that was loaded.
func In(set string) Rule { return Rule{&expr.Lookup{SourceRegister: Word, SetName: set}} }

// VerdictFrom follows a map's verdict for the key that was loaded.
func VerdictFrom(verdicts string) Rule {
	return Rule{&expr.Lookup{SourceRegister: Word, SetName: verdicts, DestRegister: unix.NFT_REG_VERDICT, IsDestRegSet: true}}
}

// RememberSource adds the sender to a set, or renews it there.
func RememberSource(set string, timeout time.Duration) Rule {
	return Rule{Source(Word), &expr.Dynset{SrcRegKey: Word, SetName: set, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: timeout}}
}

// DNAT sends the connection elsewhere.
func DNAT(to netip.AddrPort) Rule {
	return Rule{
		&expr.Immediate{Register: unix.NFT_REG_1, Data: to.Addr().AsSlice()},
		&expr.Immediate{Register: unix.NFT_REG_2, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: unix.NFT_REG_1, RegProtoMin: unix.NFT_REG_2, Specified: true},
	}
}

// Verdict takes a chain for a jump or a goto.
func Verdict(kind expr.VerdictKind, chain string) Rule {
	return Rule{&expr.Verdict{Kind: kind, Chain: chain}}
}
