package safefs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Walk visits a file and all below it, but nothing that is mounted there or that a link leads to.
// visit gets a path that stays the file's own, whatever a container renames meanwhile.
func Walk(path string, visit func(pinned string) error) error {
	file, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening %s: %w", path, err)
	}
	return walkOpened(file, visit)
}

// walkOpened closes the file.
func walkOpened(file int, visit func(pinned string) error) error {
	defer func() { _ = unix.Close(file) }()
	if err := visit(fmt.Sprintf("/proc/self/fd/%d", file)); err != nil {
		return err
	}
	names, err := namesIn(file)
	if err != nil && !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("listing a folder: %w", err)
	}
	for _, name := range names {
		child, err := unix.Openat2(file, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV})
		if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil {
			return fmt.Errorf("opening %q: %w", name, err)
		}
		if err := walkOpened(child, visit); err != nil {
			return err
		}
	}
	return nil
}

//nolint:wrapcheck // The one caller does.
func namesIn(folder int) ([]string, error) {
	opened, err := unix.Openat(folder, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(opened), ".")
	defer func() { _ = dir.Close() }()
	return dir.Readdirnames(0)
}
