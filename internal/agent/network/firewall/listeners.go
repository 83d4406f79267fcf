package firewall

import (
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// HasListener matches if a socket of the machine would take the packet. It does not ask whether the receiver is the machine.
func HasListener() Rule {
	// Any value will do: the load itself ends the rule if there is no socket.
	return Rule{&expr.Socket{Key: expr.SocketKeyTransparent, Register: Word}, compare(expr.CmpOpLte, []byte{1})}
}

// ForAListener lists the matches for a connection that is meant for a program of the machine. The kernel looks that up for each
// one from elsewhere. For the machine's own it would find the sender's socket, so there the addresses known to be held stand in.
func ForAListener(held []netip.Addr) []Rule {
	matches := []Rule{slices.Concat(ToLocal(), NotFromThisNode(), HasListener())}
	fromThisNode := Rule{&expr.Fib{Register: Word, FlagSADDR: true, ResultADDRTYPE: true}, compare(expr.CmpOpEq, native(unix.RTN_LOCAL))}
	for _, address := range held {
		match := slices.Concat(ToLocal(), fromThisNode)
		if !address.IsUnspecified() {
			match = append(match, Within(Destination, Only(address))...)
		}
		matches = append(matches, match)
	}
	return matches
}

// KeepDestination translates a connection to the address that it has, so that no later chain can send it elsewhere.
func KeepDestination() Rule {
	return Rule{Destination(unix.NFT_REG_1), &expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: unix.NFT_REG_1}}
}
