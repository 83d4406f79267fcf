package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"berth/controlplane"
)

// restoreAsOwner lets root restore for the user who owns the data folder, as the service's does.
// It becomes that user for good, so that it leaves no file of root's there and follows no link of theirs as root.
func restoreAsOwner(dataDir, snapshot string) (replaced string, err error) {
	info, err := os.Stat(dataDir)
	if err != nil || os.Geteuid() != 0 || info.Sys().(*syscall.Stat_t).Uid == 0 {
		return controlplane.Restore(dataDir, snapshot)
	}
	original, err := os.Open(snapshot)
	if err != nil {
		return "", err
	}
	defer func() { _ = original.Close() }()
	owner := info.Sys().(*syscall.Stat_t)
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(int(owner.Gid)), syscall.Setuid(int(owner.Uid))); err != nil {
		return "", fmt.Errorf("cannot become the owner of %s: %w", dataDir, err)
	}
	// The owner may not be able to open the original. A copy without a name leaves nothing behind.
	readable, err := os.CreateTemp(dataDir, ".snapshot-*")
	if err != nil {
		return "", err
	}
	defer func() { _ = readable.Close() }()
	if err := os.Remove(readable.Name()); err != nil {
		return "", err
	}
	if _, err := io.Copy(readable, original); err != nil {
		return "", err
	}
	path := fmt.Sprint("/proc/self/fd/", readable.Fd())
	if replaced, err = controlplane.Restore(dataDir, path); errors.Is(err, os.ErrPermission) {
		return "", fmt.Errorf("the owner of %s cannot use all that is in it; run chown -R %d:%d on it", dataDir, owner.Uid, owner.Gid)
	} else if err != nil {
		return "", errors.New(strings.ReplaceAll(err.Error(), path, snapshot))
	}
	return replaced, nil
}
