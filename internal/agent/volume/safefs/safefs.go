// Package safefs removes and fills trees that containers could write to or that may hold mounts.
package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrMounted means that part of a tree was left alone because something is mounted there.
var ErrMounted = errors.New("is a mount point, and was left alone; unmount it")

// RemoveAll removes a tree without following a symlink or entering a mount, not even a bind mount
// of the same file system. It removes all it can, and a missing tree is a success.
func RemoveAll(path string) (err error) {
	// The kernel answers ENOTEMPTY for "..", whether or not that is a mount point.
	path = filepath.Clean(path)
	if filepath.Base(path) == ".." {
		return &fs.PathError{Op: "remove", Path: path, Err: unix.EINVAL}
	}
	parent, err := os.Open(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("removing %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, parent.Close()) }()
	return removeAt(parent, filepath.Base(path))
}

// removeAt tries to remove an entry before it looks inside: the kernel answers EBUSY for a mount point
// and ENOTEMPTY only for a plain folder.
func removeAt(parent *os.File, name string) error {
	path := filepath.Join(parent.Name(), name)
	parentFD := int(parent.Fd())
	err := unix.Unlinkat(parentFD, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(parentFD, name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOTEMPTY) {
		if err := emptyAt(parentFD, name, path); err != nil {
			return err
		}
		err = unix.Unlinkat(parentFD, name, unix.AT_REMOVEDIR)
	}
	switch {
	case err == nil, errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%s %w", path, ErrMounted)
	}
	return &fs.PathError{Op: "remove", Path: path, Err: err}
}

func emptyAt(parentFD int, name, path string) (firstErr error) {
	fd, err := unix.Openat(parentFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	folder := os.NewFile(uintptr(fd), path)
	defer func() { firstErr = errors.Join(firstErr, folder.Close()) }()
	for {
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return firstErr
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", path, err)
		}
		for _, name := range names {
			if err := removeAt(folder, name); firstErr == nil {
				firstErr = err
			}
		}
	}
}

// Unmount detaches all that is mounted at a path. A path that is missing or no mount point is a success.
func Unmount(path string) error {
	for {
		err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if err != nil {
			return &fs.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
}
