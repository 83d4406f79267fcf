package helper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/backoff"
	"berth/internal/helper/protocol"
)

const takeOverTimeout = 30 * time.Second

// takeOver gets the folder's lock, and with it the sockets of a helper that held it. That one serves them until ctx ends.
func takeOver(ctx context.Context, folder protocol.Folder) (lock *os.File, sockets []*os.File, err error) {
	lock, err = os.OpenFile(folder.Lock(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, fmt.Errorf("opening the helper's lock: %w", err)
	}
	retry := backoff.Policy{Start: 5 * time.Millisecond, Max: time.Second}
	for attempts := 1; unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil; attempts++ {
		protocol.CloseFiles(sockets)
		sockets, err = askForHandOver(ctx, folder)
		// The holder may be starting or ending.
		if err != nil && backoff.Wait(ctx, retry.Delay(attempts)) != nil {
			return nil, nil, fmt.Errorf("taking over from the running helper: %w", err)
		}
	}
	return lock, sockets, nil
}

func askForHandOver(ctx context.Context, folder protocol.Folder) ([]*os.File, error) {
	conn, err := folder.Call(ctx, protocol.Request{Verb: protocol.HandOver})
	if err != nil {
		return nil, err
	}
	_, sockets, err := protocol.Receive[protocol.Reply](conn)
	return sockets, err
}

// listen needs the lock.
func listen(folder protocol.Folder) (*net.UnixListener, error) {
	// Only root may connect, and read what the helper writes.
	unix.Umask(0o077)
	if err := os.Remove(folder.Socket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("removing the last helper's socket: %w", err)
	}
	listener, err := net.ListenUnix(protocol.Network, &net.UnixAddr{Name: folder.Socket(), Net: protocol.Network})
	if err != nil {
		return nil, fmt.Errorf("listening for the agent: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}
