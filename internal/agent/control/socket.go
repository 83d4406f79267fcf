// Package control is the root-only socket between a running agent and berth-agent's commands.
// Both ends are the same program, and the protocol is not a public interface.
package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const socketName = "agent.sock"

// SocketPath is where the agent of a root folder listens.
func SocketPath(root string) string { return filepath.Join(root, socketName) }

// atSocket gives use a short path to the socket, as the kernel allows only 108 bytes.
func atSocket[T any](root string, use func(path string) (T, error)) (result T, err error) {
	dir, err := os.Open(root)
	if err != nil {
		return result, fmt.Errorf("opening the root folder: %w", err)
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// Listen replaces the socket in the root folder. The caller must hold that folder's lock.
func Listen(root string) (net.Listener, error) {
	path := SocketPath(root)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("removing the last control socket: %w", err)
	}
	listener, err := atSocket(root, func(short string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: short})
	})
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		return rootOnly{listener}, fmt.Errorf("closing the control socket to others: %w", err)
	}
	return rootOnly{listener}, nil
}

// rootOnly checks each caller, so that no change of the socket's mode can open it to others.
type rootOnly struct{ *net.UnixListener }

func (l rootOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err //nolint:wrapcheck // The server tells a closed listener by the error.
		}
		if isRoot(conn) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

func isRoot(conn *net.UnixConn) (root bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		root = err == nil && peer.Uid == 0
	}) == nil && root
}
