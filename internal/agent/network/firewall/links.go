package firewall

import (
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

func linkName(name string) []byte {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return padded
}

// ArrivesOn matches a packet that has come in by the link.
func ArrivesOn(link string) Rule {
	return Rule{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: Word}, compare(expr.CmpOpEq, linkName(link))}
}

// AnswerLeavesBy matches if the route to the sender has the link.
func AnswerLeavesBy(link string) Rule {
	return Rule{&expr.Fib{Register: Word, FlagSADDR: true, ResultOIFNAME: true}, compare(expr.CmpOpEq, linkName(link))}
}

// AnswerLeavesTheSameWay matches if the route to the sender has the link by which the packet came.
func AnswerLeavesTheSameWay() Rule {
	return Rule{&expr.Fib{Register: Word, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, compare(expr.CmpOpNeq, native(0))}
}

// NotToTheLinksAddress matches unless the receiver is an address of the link by which the packet came.
func NotToTheLinksAddress() Rule {
	return Rule{&expr.Fib{Register: Word, FlagDADDR: true, FlagIIF: true, ResultADDRTYPE: true}, compare(expr.CmpOpNeq, native(unix.RTN_LOCAL))}
}
