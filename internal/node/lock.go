package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lock takes a lock that ends with the process, however that ends. If another process holds it,
// the error says that another agent uses the subject.
func Lock(path, subject string) (io.Closer, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A record lock and not flock, as a forked CNI plugin would share that one and could outlive the agent.
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		// Without the holder's ID the message still serves.
		_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
		err = fmt.Errorf("another berth-agent (process %d) already uses %s", lock.Pid, subject)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
