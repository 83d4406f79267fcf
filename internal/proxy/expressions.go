package proxy

import (
	"encoding/binary"
	"net"
	"net/netip"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// rule is a run of nftables' instructions. Each function here gives the run for one phrase of nft's language.
type rule = []expr.Any

// word is the first of the 4-byte registers. A key of several fields takes the following ones.
const word = unix.NFT_REG32_00

func source(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
}

func destination(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4}
}

// protocolAndPort loads the last two fields of a frontend's key.
func protocolAndPort(register uint32) rule {
	return rule{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register},
		&expr.Payload{DestRegister: register + 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
	}
}

// key is a frontend as protocolAndPort loads it, after its address if it has one. Each field fills a register.
func (f frontend) key() []byte {
	return append(f.address.AsSlice(), f.protocol, 0, 0, 0, byte(f.port>>8), byte(f.port), 0, 0)
}

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

func compare(op expr.CmpOp, value []byte) expr.Any {
	return &expr.Cmp{Op: op, Register: word, Data: value}
}

func mask(keep, flip []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: word, DestRegister: word, Len: 4, Mask: keep, Xor: flip}
}

// outside matches every address if the prefix is not valid.
func outside(load func(uint32) expr.Any, prefix netip.Prefix) rule {
	if !prefix.IsValid() {
		return nil
	}
	return rule{load(word), mask(net.CIDRMask(prefix.Bits(), 32), native(0)), compare(expr.CmpOpNeq, prefix.Addr().AsSlice())}
}

func protocolIs(protocol byte) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: word}, compare(expr.CmpOpEq, []byte{protocol})}
}

// toThisNode leaves out loopback, whose addresses cannot be sent on to a pod.
func toThisNode() rule {
	return append(outside(destination, netip.MustParsePrefix("127.0.0.0/8")),
		&expr.Fib{Register: word, FlagDADDR: true, ResultADDRTYPE: true}, compare(expr.CmpOpEq, native(unix.RTN_LOCAL)))
}

func notFromThisNode() rule {
	return rule{&expr.Fib{Register: word, FlagSADDR: true, ResultADDRTYPE: true}, compare(expr.CmpOpNeq, native(unix.RTN_LOCAL))}
}

func connectionHas(key expr.CtKey, bits uint32) rule {
	return rule{&expr.Ct{Key: key, Register: word}, mask(native(bits), native(0)), compare(expr.CmpOpNeq, native(0))}
}

func markConnection(bits uint32) rule {
	return rule{&expr.Ct{Key: expr.CtKeyMARK, Register: word}, mask(native(^bits), native(bits)), &expr.Ct{Key: expr.CtKeyMARK, Register: word, SourceRegister: true}}
}

func oneIn(n int) rule {
	if n == 1 {
		return nil
	}
	return rule{&expr.Numgen{Register: word, Modulus: uint32(n), Type: unix.NFT_NG_RANDOM}, compare(expr.CmpOpEq, native(0))}
}

func in(set string) rule { return rule{&expr.Lookup{SourceRegister: word, SetName: set}} }

func verdictFrom(verdicts string) rule {
	return rule{&expr.Lookup{SourceRegister: word, SetName: verdicts, DestRegister: unix.NFT_REG_VERDICT, IsDestRegSet: true}}
}

func rememberSource(set string, timeout time.Duration) rule {
	return rule{source(word), &expr.Dynset{SrcRegKey: word, SetName: set, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: timeout}}
}

func dnat(to netip.AddrPort) rule {
	return rule{
		&expr.Immediate{Register: unix.NFT_REG_1, Data: to.Addr().AsSlice()},
		&expr.Immediate{Register: unix.NFT_REG_2, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: unix.NFT_REG_1, RegProtoMin: unix.NFT_REG_2, Specified: true},
	}
}

func verdict(kind expr.VerdictKind, chain string) rule {
	return rule{&expr.Verdict{Kind: kind, Chain: chain}}
}
