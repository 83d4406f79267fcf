package firewall

import (
	"errors"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// socketBuffer must hold a whole transaction, and the kernel's answer to each rule. It is a limit, and takes no memory.
	socketBuffer  = 512 << 20
	kernelTimeout = time.Minute
)

// Connect returns a connection for one transaction of any size.
func Connect() (*nftables.Conn, error) { return nftables.New(nftables.WithSockOptions(widen)) }

func widen(conn *netlink.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(conn.SetDeadline(time.Now().Add(kernelTimeout)), raw.Control(func(socket uintptr) {
		// In a user namespace only the plain options work, up to the machine's limit.
		for _, option := range []int{unix.SO_SNDBUF, unix.SO_RCVBUF, unix.SO_SNDBUFFORCE, unix.SO_RCVBUFFORCE} {
			_ = unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, option, socketBuffer)
		}
	}))
}

// Commit makes the transaction take effect, as a whole or not at all.
func Commit(conn *nftables.Conn) error {
	if err := conn.Flush(); err != nil {
		// Each message that follows a failed one adds a line.
		first, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(first)
	}
	return nil
}

// RemoveTable takes a kernel without the table, or without nftables, for a success.
func RemoveTable(table *nftables.Table) error {
	conn := new(nftables.Conn)
	if _, err := conn.ListTableOfFamily(table.Name, table.Family); err != nil {
		return nil
	}
	conn.DelTable(table)
	return Commit(conn)
}
