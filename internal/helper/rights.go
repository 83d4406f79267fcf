package helper

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"berth/internal/helper/protocol"
)

// dropRights leaves the process no capability, no way to gain one, and no file but those that it has open and those that anybody may read.
func dropRights() error {
	// Go cannot do this for a program that was built with cgo, which no release is.
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0); errno != 0 && errno != syscall.ENOTSUP {
		return fmt.Errorf("giving up new privileges: %w", errno)
	}
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(protocol.User), syscall.Setuid(protocol.User)); err != nil {
		return fmt.Errorf("changing to user %d: %w", protocol.User, err)
	}
	return nil
}
