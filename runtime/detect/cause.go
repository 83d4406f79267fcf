package detect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"berth/runtime"
)

var errNoAnswer = errors.New("it does not answer")

func unreachable(err error) bool {
	return errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}

// cause puts a failure to reach the daemon in a few words. It asks the socket, as the clients bury its error in their own.
func (e Endpoint) cause(err error) error {
	if !unreachable(err) {
		return err
	}
	// Connecting to a Unix socket does not wait for the daemon.
	conn, err := net.Dial("unix", e.Socket)
	if err == nil {
		_ = conn.Close()
	}
	// A daemon that accepts nothing has a full backlog in the end.
	if errno, refused := errors.AsType[syscall.Errno](err); refused && errno != syscall.EAGAIN {
		return errno
	}
	return errNoAnswer
}

// describe gives a failure to reach the daemon the one line that the node's check shows.
func (e Endpoint) describe(err error) error {
	if !unreachable(err) {
		return err
	}
	return fmt.Errorf("%w (%s: %w)", runtime.ErrUnavailable, e, e.cause(err))
}
