package volume

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"berth/internal/agent/volume/safefs"
)

const bidirectional = "rshared"

// containNestedMounts keeps the volumes within a Bidirectional one in their container. The kernel would pass them
// on to the node, where they outlast the container, and double at each of its starts.
//
// Such a volume gets a second mount as its source. That has a private mount at each inner volume's place, and what
// the runtime mounts on top of those goes no further. All else spreads both ways as before.
func (f Folder) containNestedMounts(container string, mounts []Mount) error {
	// The runtime adds this one itself.
	all := append(slices.Clone(mounts), Mount{Source: "/dev", Target: "/dev/shm"})
	for i, outer := range mounts {
		if outer.Propagation != bidirectional {
			continue
		}
		inner := mountsWithin(outer, all)
		if len(inner) == 0 {
			continue
		}
		stage := filepath.Join(f.mounts, fmt.Sprintf("bidirectional.%s.%d", container, i))
		source, err := mountWithPrivatePlaces(stage, outer.Source, inner)
		if err != nil {
			err = errors.Join(err, unmount(stage))
		}
		switch {
		case err == nil:
			mounts[i].Source = source
		case !errors.Is(err, errCannotRejoin):
			return fmt.Errorf("preparing the Bidirectional mount at %s: %w", outer.Target, err)
		}
	}
	return nil
}

// mountsWithin returns the mounts that lie directly on the outer one, with targets that are relative to it.
func mountsWithin(outer Mount, all []Mount) (within []Mount) {
	for _, inner := range all {
		relative, below := strings.CutPrefix(inner.Target, outer.Target+"/")
		between := func(m Mount) bool {
			return strings.HasPrefix(m.Target, outer.Target+"/") && strings.HasPrefix(inner.Target, m.Target+"/")
		}
		if below && !slices.ContainsFunc(all, between) {
			within = append(within, Mount{Source: inner.Source, Target: relative})
		}
	}
	return within
}

// mountWithPrivatePlaces returns the path of the second mount, which it makes within stage.
func mountWithPrivatePlaces(stage, source string, inner []Mount) (string, error) {
	volume := filepath.Join(stage, "volume")
	if err := errors.Join(unmount(stage), safefs.RemoveAll(stage), os.MkdirAll(volume, 0o700)); err != nil {
		return "", err
	}
	// A volume may hold the stage, as the node's / does. Unbindable, the stage is left out of every copy.
	if err := errors.Join(unix.Mount(stage, stage, "", unix.MS_BIND, ""), unix.Mount("", stage, "", unix.MS_UNBINDABLE, "")); err != nil {
		return "", fmt.Errorf("making the place for a second mount: %w", err)
	}
	if err := unix.Mount(source, volume, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return "", fmt.Errorf("mounting the volume a second time: %w", err)
	}
	for _, mount := range inner {
		if err := makePrivatePlace(volume, mount); err != nil {
			return "", fmt.Errorf("making a place for the volume at %s: %w", mount.Target, err)
		}
	}
	return volume, nil
}

func makePrivatePlace(volume string, inner Mount) error {
	volumeFD, err := unix.Open(volume, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening the volume: %w", err)
	}
	defer func() { _ = unix.Close(volumeFD) }()
	place, err := openBeneath(volumeFD, inner.Target)
	if errors.Is(err, unix.ENOENT) {
		if err := makeMountPoint(volume, inner.Target, inner.Source); err != nil {
			return err
		}
		place, err = openBeneath(volumeFD, inner.Target)
	}
	// The runtime follows such a symlink within the container, so that mount is not on this volume.
	if errors.Is(err, unix.EXDEV) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(place) }()
	holder, err := mountHolding(place)
	if err != nil {
		return err
	}
	return whilePrivate(holder, func() error {
		return os.NewSyscallError("mount", unix.Mount(descriptorPath(place), descriptorPath(place), "", unix.MS_BIND, ""))
	})
}

// mountHolding returns the mount point of the mount that a file is on.
func mountHolding(fd int) (string, error) {
	path, err := os.Readlink(descriptorPath(fd))
	for ; err == nil; path = filepath.Dir(path) {
		var mounted bool
		mounted, err = mountinfo.Mounted(path)
		if mounted {
			return path, nil
		}
	}
	return "", fmt.Errorf("finding the mount that holds it: %w", err)
}

// errCannotRejoin comes from Linux before 5.15, and for a volume that is on no shared mount.
var errCannotRejoin = errors.New("the mount cannot be shared again")

// whilePrivate takes a mount out of its peer group for a change that must not spread.
func whilePrivate(mountPoint string, change func() error) error {
	// The descriptor still names this mount when the change has put another on top.
	mount, err := unix.Open(mountPoint, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening the mount: %w", err)
	}
	defer func() { _ = unix.Close(mount) }()
	peer, err := unix.OpenTree(mount, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return fmt.Errorf("copying the mount: %w", err)
	}
	defer func() { _ = unix.Close(peer) }()
	if err := unix.Mount("", descriptorPath(mount), "", unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making the mount private: %w", err)
	}
	if err := change(); err != nil {
		return err
	}
	err = unix.MoveMount(peer, "", mount, "", unix.MOVE_MOUNT_SET_GROUP|unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	if errors.Is(err, unix.EINVAL) {
		return errCannotRejoin
	}
	if err != nil {
		return fmt.Errorf("sharing the mount again: %w", err)
	}
	return nil
}
