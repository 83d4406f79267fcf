package volume

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"berth/internal/agent/volume/safefs"
)

// bindSubPath mounts a path within a volume at target. Containers can put symlinks in a volume at any moment,
// so the kernel resolves the path within the volume, and what gets mounted is that very result, not a name.
func bindSubPath(volume, subPath, target string) error {
	if !filepath.IsLocal(subPath) {
		return errors.New("it must be a relative path without '..'")
	}
	volumeFD, err := unix.Open(volume, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("the volume must be a folder: %w", err)
	}
	defer func() { _ = unix.Close(volumeFD) }()
	fd, err := openOrMakeBeneath(volumeFD, filepath.Clean(subPath))
	if errors.Is(err, unix.EXDEV) {
		return errors.New("it leads out of its volume through a symlink")
	}
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstat(fd, &stat), unmount(target), safefs.RemoveAll(target), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.Mkdir(target, 0o700)
	} else {
		err = createEmpty(target, 0o600)
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(descriptorPath(fd), target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mounting it: %w", err)
	}
	return nil
}

func descriptorPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

func openBeneath(volumeFD int, path string) (fd int, err error) {
	// The kernel asks for another try when a rename or mount anywhere came in between.
	for range 100 {
		fd, err = unix.Openat2(volumeFD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS})
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	if err != nil {
		return fd, fmt.Errorf("opening it within the volume: %w", err)
	}
	return fd, nil
}

// openOrMakeBeneath gives missing folders the mode of their parent, so that whoever can write to the volume can write to them.
func openOrMakeBeneath(volumeFD int, path string) (int, error) {
	fd, err := openBeneath(volumeFD, path)
	if !errors.Is(err, unix.ENOENT) || strings.Trim(path, "./") == "" {
		return fd, err
	}
	parent, err := openOrMakeBeneath(volumeFD, filepath.Dir(path))
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(parent) }()
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstat(parent, &stat), unix.Mkdirat(parent, filepath.Base(path), 0o700)); err != nil {
		return -1, err
	}
	made, err := unix.Openat(parent, filepath.Base(path), unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("opening the new folder: %w", err)
	}
	if err := unix.Fchmod(made, stat.Mode&0o7777); err != nil {
		return -1, errors.Join(err, unix.Close(made))
	}
	return made, nil
}
