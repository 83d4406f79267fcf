package containerd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"berth/internal/agent/volume/safefs"
	"berth/runtime"
)

// In a user namespace, the node's files would all belong to nobody. The container gets them through mounts that shift their
// owners into its range. The back end makes those itself, as runc and containerd do only in their newer releases.

func mappedPrefix(containerID string) string { return "mapped." + containerID + "." }

// mapMounts gives each mount a source whose owners are shifted.
func (d sandboxDir) mapMounts(containerID string, mounts []runtime.Mount) ([]runtime.Mount, error) {
	if err := d.unmap(containerID); err != nil {
		return nil, err
	}
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		info, err := os.Stat(m.Source)
		if err != nil {
			return nil, fmt.Errorf("looking at what is mounted at %s: %w", m.Target, err)
		}
		// Neither can be shifted, and both serve as they are.
		var filesystem unix.Statfs_t
		if info.Mode()&fs.ModeDevice != 0 || m.ReadOnly && unix.Statfs(m.Source, &filesystem) == nil && filesystem.Type == unix.OVERLAYFS_SUPER_MAGIC {
			continue
		}
		mounts[i].Source = d.path(mappedPrefix(containerID) + strconv.Itoa(i))
		if err := d.mountMapped(m.Source, mounts[i].Source, info.IsDir(), unix.AT_RECURSIVE); err != nil {
			return nil, fmt.Errorf("mounting %s with hostUsers: false, which needs Linux 6.4 and a local file system: %w", m.Target, err)
		}
	}
	return mounts, nil
}

// mapLayers shifts the owners of a root file system's layers, which all lie two levels below one folder.
func (d sandboxDir) mapLayers(containerID string, rootFS *mount.Mount, root uint32) error {
	mapped := d.path(mappedPrefix(containerID) + "layers")
	for i, option := range rootFS.Options {
		switch name, paths, _ := strings.Cut(option, "="); name {
		case "upperdir":
			if err := os.Chown(paths, int(root), int(root)); err != nil {
				return fmt.Errorf("giving the container its root folder: %w", err)
			}
		case "lowerdir":
			first, _, _ := strings.Cut(paths, ":")
			snapshots := filepath.Dir(filepath.Dir(first))
			if err := errors.Join(safefs.Unmount(mapped), d.mountMapped(snapshots, mapped, true, 0)); err != nil {
				return fmt.Errorf("mounting the image with hostUsers: false, which needs Linux 5.19: %w", err)
			}
			rootFS.Options[i] = "lowerdir=" + strings.ReplaceAll(paths, snapshots+"/", mapped+"/")
		}
	}
	return nil
}

func (d sandboxDir) mountMapped(source, target string, isDir bool, recursion uint) (err error) {
	if isDir {
		err = os.MkdirAll(target, 0o700)
	} else {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return fmt.Errorf("making the mount point: %w", err)
	}
	users, err := os.Open(d.path("user"))
	if err != nil {
		return fmt.Errorf("opening the user namespace: %w", err)
	}
	defer func() { _ = users.Close() }()
	copied, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|recursion)
	if err != nil {
		return fmt.Errorf("copying the mount: %w", err)
	}
	defer func() { _ = unix.Close(copied) }()
	// As a slave, it takes none of the source's mounts with it when it is undone.
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(users.Fd()), Propagation: unix.MS_SLAVE}
	if err := unix.MountSetattr(copied, "", unix.AT_EMPTY_PATH|recursion, attributes); err != nil {
		return fmt.Errorf("shifting the owners: %w", err)
	}
	if err := unix.MoveMount(copied, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("putting the mount in place: %w", err)
	}
	return nil
}

// unmap is for a container that has its own copies of those mounts by now, or never will.
func (d sandboxDir) unmap(containerID string) error {
	return d.removeMounts(func(name string) bool { return strings.HasPrefix(name, mappedPrefix(containerID)) })
}

// repeatLockedFlags names the flags of each bind mount's source. In a user namespace they cannot be dropped, as runc 1.1 would to make it read-only.
func repeatLockedFlags(mounts []specs.Mount) {
	for i, m := range mounts {
		var filesystem unix.Statfs_t
		if m.Type != "bind" || unix.Statfs(m.Source, &filesystem) != nil {
			continue
		}
		for flag, option := range map[int64]string{unix.ST_NOSUID: "nosuid", unix.ST_NODEV: "nodev", unix.ST_NOEXEC: "noexec"} {
			if filesystem.Flags&flag != 0 {
				mounts[i].Options = append(mounts[i].Options, option)
			}
		}
	}
}
