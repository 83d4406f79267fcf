// Package listeners finds the machine's programs that wait for IPv4 connections or datagrams.
package listeners

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// PollEvery is how often to look while a port is published, as the kernel tells nobody of a new listener.
const PollEvery = 2 * time.Second

// LookForNewEvery is for while no program holds such a port. It is long, as each look leaves an idle agent garbage.
// The rules give a new program its connections from outside without one.
const LookForNewEvery = 10 * time.Second

// Socket is a listening TCP socket, or a UDP socket that is bound and not connected.
type Socket struct {
	// Protocol is an IP protocol number.
	Protocol byte
	// Address is unspecified for a socket on all of the machine's.
	Address netip.AddrPort
	Inode   uint64
}

// Overlaps reports whether the socket would get some of what is sent to a port. An unspecified address stands for all.
func (s Socket) Overlaps(protocol byte, port netip.AddrPort) bool {
	address := s.Address.Addr()
	return s.Protocol == protocol && s.Address.Port() == port.Port() && (address.IsUnspecified() || port.Addr().IsUnspecified() || address == port.Addr())
}

// Addresses lists those of the sockets once each. They must be in List's order.
func Addresses(sockets []Socket) (addresses []netip.Addr) {
	for _, socket := range sockets {
		addresses = append(addresses, socket.Address.Addr())
	}
	return slices.Compact(addresses)
}

// The layout of the kernel's inet_diag_req_v2 and inet_diag_msg.
const (
	requestBytes, statesOffset             = 56, 4
	answerBytes, portOffset, addressOffset = 72, 4, 8
	inodeOffset                            = 68
	v6OnlyAttribute                        = 11
)

// List is in a fixed order. It asks over netlink, as /proc would print every open connection too, and not say whether a socket is IPv6 only.
func List() ([]Socket, error) { return list(nil, unix.IPPROTO_TCP, unix.IPPROTO_UDP) }

// ListTCP costs half as much.
func ListTCP() ([]Socket, error) { return list(nil, unix.IPPROTO_TCP) }

// ListTCPBeside is ListTCP for the network namespace of a process.
func ListTCPBeside(pid int) ([]Socket, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, fmt.Errorf("opening a network namespace: %w", err)
	}
	defer func() { _ = namespace.Close() }()
	return list(&netlink.Config{NetNS: int(namespace.Fd())}, unix.IPPROTO_TCP)
}

func list(config *netlink.Config, protocols ...byte) (sockets []Socket, err error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, config)
	if err != nil {
		return nil, fmt.Errorf("listing the machine's sockets: %w", err)
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	for _, protocol := range protocols {
		state := unix.BPF_TCP_LISTEN
		if protocol == unix.IPPROTO_UDP {
			state = unix.BPF_TCP_CLOSE
		}
		for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
			request := make([]byte, requestBytes)
			request[0], request[1] = family, protocol
			binary.NativeEndian.PutUint32(request[statesOffset:], 1<<state)
			answers, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: request})
			if err != nil {
				return nil, fmt.Errorf("listing the machine's sockets: %w; the kernel needs tcp_diag and udp_diag", err)
			}
			for _, answer := range answers {
				if socket, takesIPv4 := parse(protocol, answer.Data); takesIPv4 {
					sockets = append(sockets, socket)
				}
			}
		}
	}
	slices.SortFunc(sockets, func(a, b Socket) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), a.Address.Compare(b.Address), cmp.Compare(a.Inode, b.Inode))
	})
	return sockets, nil
}

func parse(protocol byte, answer []byte) (_ Socket, takesIPv4 bool) {
	if len(answer) < answerBytes {
		return Socket{}, false
	}
	address := netip.AddrFrom4([4]byte(answer[addressOffset:]))
	if answer[0] == unix.AF_INET6 {
		address = netip.AddrFrom16([16]byte(answer[addressOffset:])).Unmap()
	}
	if address == netip.IPv6Unspecified() && !isV6Only(answer[answerBytes:]) {
		address = netip.IPv4Unspecified()
	}
	port := binary.BigEndian.Uint16(answer[portOffset:])
	inode := binary.NativeEndian.Uint32(answer[inodeOffset:])
	return Socket{protocol, netip.AddrPortFrom(address, port), uint64(inode)}, address.Is4()
}

func isV6Only(encoded []byte) bool {
	attributes, err := netlink.NewAttributeDecoder(encoded)
	for err == nil && attributes.Next() {
		if attributes.Type() == v6OnlyAttribute {
			return attributes.Uint8() != 0
		}
	}
	return false
}
