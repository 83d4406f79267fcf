package firewall

import (
	"github.com/google/nftables/expr"
)

// Label is one of a connection's 128 labels. Berth uses these and no mark: VPNs, CNI plugins and kube-proxy have
// shared out the marks' bits among them, and wg-quick copies whole marks between packets and connections.
type Label int

const (
	// Service says that Berth has sent the connection to a Service's endpoint.
	Service Label = 110
	// Masquerade says that its answers must come back through this node.
	Masquerade Label = 111
	// Unpublished says that it is for an address which only the cluster may use.
	Unpublished Label = 112
)

const labelBytes = 16

// Bits is the label as the kernel of a little-endian machine keeps it.
func (l Label) Bits() []byte {
	bits := make([]byte, labelBytes)
	bits[l/8] = 1 << (l % 8)
	return bits
}

// In reports whether a flow's labels have this one.
func (l Label) In(labels []byte) bool {
	return len(labels) == labelBytes && labels[l/8]&(1<<(l%8)) != 0
}

// HasLabel matches a connection with the label.
func HasLabel(label Label) Rule {
	none := make([]byte, labelBytes)
	return Rule{
		&expr.Ct{Key: expr.CtKeyLABELS, Register: Word},
		&expr.Bitwise{SourceRegister: Word, DestRegister: Word, Len: labelBytes, Mask: label.Bits(), Xor: none},
		compare(expr.CmpOpNeq, none),
	}
}

// SetLabel keeps the connection's other labels.
func SetLabel(label Label) Rule {
	return Rule{&expr.Immediate{Register: Word, Data: label.Bits()}, &expr.Ct{Key: expr.CtKeyLABELS, Register: Word, SourceRegister: true}}
}
