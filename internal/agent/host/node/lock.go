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
		return nil, fmt.Errorf("making the lock's folder: %w", err)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("opening the lock: %w", err)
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

// Holder returns the process that holds a lock. It is 0 if none does that this one can see.
// The caller must not hold the lock itself, as closing any descriptor of the file would release it.
func Holder(path string) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return max(int(lock.Pid), 0)
}

// AwaitRelease blocks until no other process holds a lock.
func AwaitRelease(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("opening the lock: %w", err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.FcntlFlock(file.Fd(), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_RDLCK})
	}
	return errors.Join(err, file.Close())
}
