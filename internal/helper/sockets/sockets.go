// Package sockets has the system calls on the helper's sockets that package net lacks.
package sockets

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
)

// Control runs a call on a socket's descriptor. Unlike Fd, it does not make the socket block for all who share it.
func Control(socket syscall.Conn, call func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return fmt.Errorf("getting at a socket: %w", err)
	}
	return ControlRaw(raw, call)
}

// ControlRaw is Control for the hook of a dialer or a listener.
func ControlRaw(raw syscall.RawConn, call func(fd int) error) (err error) {
	controlled := raw.Control(func(fd uintptr) { err = call(int(fd)) })
	return errors.Join(controlled, err)
}

// FreeBind lets a socket listen on an address that need not be the machine's yet. It is for net.ListenConfig.
func FreeBind(_, _ string, raw syscall.RawConn) error {
	return ControlRaw(raw, func(fd int) error { return syscall.SetsockoptInt(fd, syscall.SOL_IP, syscall.IP_FREEBIND, 1) })
}

// BoundTo is not valid for a socket that cannot be asked, or is not IPv4.
func BoundTo(socket syscall.Conn) (address netip.AddrPort) {
	_ = Control(socket, func(fd int) error {
		name, _ := syscall.Getsockname(fd)
		if bound, isIPv4 := name.(*syscall.SockaddrInet4); isIPv4 {
			address = netip.AddrPortFrom(netip.AddrFrom4(bound.Addr), uint16(bound.Port))
		}
		return nil
	})
	return address
}
