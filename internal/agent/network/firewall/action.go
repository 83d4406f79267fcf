package firewall

import (
	"net"
	"net/netip"
	"time"
)

// Action is something that a rule does.
type Action struct {
	kind  actionKind
	key   Key
	label Label
	mark  uint32
	// name is that of a chain, a set or a map, or the bytes of a hardware address.
	name    string
	to      netip.AddrPort
	timeout time.Duration
}

type actionKind uint8

const (
	actionAccept actionKind = iota + 1
	actionDrop
	actionReturn
	actionJump
	actionGoto
	actionVerdictMap
	actionResetTCP
	actionRejectPort
	actionMasquerade
	actionMasqueradeRandomly
	actionDNAT
	actionKeepDestination
	actionSetLabel
	actionSetMark
	actionClearMark
	actionRememberSource
	actionSNAT
	actionPassUp
)

// Accept ends the packet's way through this hook of this table.
func Accept() Action { return Action{kind: actionAccept} }

// Drop discards the packet.
func Drop() Action { return Action{kind: actionDrop} }

// Return goes on in the chain that jumped here.
func Return() Action { return Action{kind: actionReturn} }

// Jump goes through another chain, and then on in this one.
func Jump(chain string) Action { return Action{kind: actionJump, name: chain} }

// Goto goes on in another chain.
func Goto(chain string) Action { return Action{kind: actionGoto, name: chain} }

// VerdictFrom follows a map's verdict for the packet's key, if it has one.
func VerdictFrom(key Key, verdicts string) Action {
	return Action{kind: actionVerdictMap, key: key, name: verdicts}
}

// ResetTCP refuses a connection. It must follow a match of the protocol.
func ResetTCP() Action { return Action{kind: actionResetTCP} }

// RejectPort answers that the port is unreachable.
func RejectPort() Action { return Action{kind: actionRejectPort} }

// Masquerade gives the connection the node's address as its source.
func Masquerade() Action { return Action{kind: actionMasquerade} }

// MasqueradeRandomly also picks the port at random, as two connections that start together could otherwise get the same one.
func MasqueradeRandomly() Action { return Action{kind: actionMasqueradeRandomly} }

// DNAT sends the connection elsewhere.
func DNAT(to netip.AddrPort) Action { return Action{kind: actionDNAT, to: to} }

// SNAT gives the connection another source, and a port at random.
func SNAT(from netip.Addr) Action { return Action{kind: actionSNAT, to: netip.AddrPortFrom(from, 0)} }

// PassUp addresses a frame to its bridge, so that the machine routes it. It is for the hook BridgePrerouting.
func PassUp(bridge net.HardwareAddr) Action { return Action{kind: actionPassUp, name: string(bridge)} }

// KeepDestination translates a connection to the address that it has, so that no later chain can send it elsewhere.
func KeepDestination() Action { return Action{kind: actionKeepDestination} }

// SetLabel keeps the connection's other labels.
func SetLabel(label Label) Action { return Action{kind: actionSetLabel, label: label} }

// SetMark sets those bits of the packet's mark.
func SetMark(bits uint32) Action { return Action{kind: actionSetMark, mark: bits} }

// ClearMark undoes SetMark.
func ClearMark(bits uint32) Action { return Action{kind: actionClearMark, mark: bits} }

// RememberSource adds the sender to a DynamicSet, or renews it there.
func RememberSource(set string, timeout time.Duration) Action {
	return Action{kind: actionRememberSource, name: set, timeout: timeout}
}
