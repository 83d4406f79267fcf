package safefs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Owner returns a file's user and group.
func Owner(info fs.FileInfo) (user, group int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// CopyInto copies a tree of folders, files and symlinks, with their owners and modes, to a name that is missing or an empty folder.
// It appears whole or not at all, unless that folder is a mount point. Nothing is written outside the root, whatever a container does there meanwhile.
func CopyInto(root *os.Root, name, from string) error {
	err := root.Remove(name)
	if errors.Is(err, syscall.EBUSY) {
		return copyTree(root, name, from)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing the empty folder: %w", err)
	}
	draft := filepath.Join(filepath.Dir(name), ".berth-draft")
	if err := errors.Join(root.RemoveAll(draft), root.MkdirAll(filepath.Dir(name), 0o755)); err != nil {
		return err
	}
	if err := copyTree(root, draft, from); err != nil {
		return err
	}
	if err := root.Rename(draft, name); err != nil {
		return fmt.Errorf("putting the copy in place: %w", err)
	}
	return nil
}

func copyTree(root *os.Root, name, from string) error {
	if err := filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return copyEntry(root, name+path[len(from):], path, entry)
	}); err != nil {
		return fmt.Errorf("copying %s: %w", from, err)
	}
	return nil
}

func copyEntry(root *os.Root, name, from string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return fmt.Errorf("reading the mode: %w", err)
	}
	user, group := Owner(info)
	switch entry.Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return fmt.Errorf("reading the link: %w", err)
		}
		return errors.Join(root.Symlink(target, name), root.Lchown(name, user, group))
	case fs.ModeDir:
		err = root.MkdirAll(name, 0o700)
	case 0:
		err = copyFile(root, name, from)
	default:
		// A socket, a pipe or a device holds no data.
		return nil
	}
	if err != nil {
		return err
	}
	return setOwnerAndMode(root, name, user, group, info.Mode())
}

// setOwnerAndMode goes through a descriptor, as a name could be swapped for a symlink in between.
func setOwnerAndMode(root *os.Root, name string, user, group int, mode fs.FileMode) error {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("setting the owner and mode: %w", err)
	}
	return errors.Join(file.Chown(user, group), file.Chmod(mode), file.Close())
}

func copyFile(root *os.Root, name, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return fmt.Errorf("opening the original: %w", err)
	}
	defer func() { _ = source.Close() }()
	target, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("creating the copy: %w", err)
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
