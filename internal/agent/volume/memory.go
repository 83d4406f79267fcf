package volume

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// memoryVolume is a volume whose files must not reach a disk, not even as swap.
type memoryVolume struct {
	size int64
	mode uint32
	// With a group, all that is made in the volume belongs to it.
	group *int64
	// readOnly means that only the agent writes to it.
	readOnly bool
}

func (f Folder) memoryDir(volume string) string { return filepath.Join(f.mounts, "volume."+volume) }

// MemoryUsage is what a pod's emptyDir volumes in memory hold together, and the size of the largest.
func (f Folder) MemoryUsage(spec *v1.PodSpec) (held, largestSize int64) {
	for _, volume := range spec.Volumes {
		if volume.EmptyDir == nil || volume.EmptyDir.Medium != v1.StorageMediumMemory {
			continue
		}
		var usage unix.Statfs_t
		if mounted, _ := mountinfo.Mounted(f.memoryDir(volume.Name)); mounted && unix.Statfs(f.memoryDir(volume.Name), &usage) == nil {
			held += int64(usage.Blocks-usage.Bfree) * usage.Bsize
			largestSize = max(largestSize, int64(usage.Blocks)*usage.Bsize)
		}
	}
	return held, largestSize
}

// shrink brings a volume that was mounted with a larger size down to its own, or to what it holds.
func shrink(dir string, volume memoryVolume) error {
	var usage unix.Statfs_t
	if err := unix.Statfs(dir, &usage); err != nil {
		return fmt.Errorf("measuring the volume: %w", err)
	}
	size := max(volume.size, int64(usage.Blocks-usage.Bfree)*usage.Bsize)
	if !volume.readOnly && int64(usage.Blocks)*usage.Bsize >= size+usage.Bsize {
		remount := func(options string) error {
			return unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("size=%d%s", size, options))
		}
		// The kernel wants noswap exactly if the first mount had it. Both fail if another container
		// has just written more, which must not keep this one from starting.
		if remount("") != nil {
			_ = remount(",noswap")
		}
	}
	return nil
}

// mountMemory mounts the volume unless that has happened.
func (f Folder) mountMemory(dir string, volume memoryVolume) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("making the mount point: %w", err)
	}
	mounted, err := mountinfo.Mounted(dir)
	if err != nil {
		return fmt.Errorf("looking for an earlier mount: %w", err)
	}
	if mounted {
		return shrink(dir, volume)
	}
	mode, group := volume.mode, ptr.Deref(volume.group, 0)
	if volume.group != nil {
		mode |= unix.S_ISGID
	}
	mount := func(kind, options string) error {
		return os.NewSyscallError("mount "+kind, unix.Mount(kind, dir, kind, unix.MS_NOSUID|unix.MS_NODEV, options+f.labelOption()))
	}
	options := fmt.Sprintf("size=%d,mode=%o,gid=%d", volume.size, mode, group)
	if err := mount("tmpfs", options+",noswap"); !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Linux has noswap from 6.4. A ramfs never swaps either, but has no size limit, so no container may write to one.
	if !volume.readOnly {
		return mount("tmpfs", options)
	}
	if err := mount("ramfs", fmt.Sprintf("mode=%o", mode)); err != nil {
		return err
	}
	if err := os.Chown(dir, 0, int(group)); err != nil {
		return fmt.Errorf("giving the folder to the fsGroup: %w", err)
	}
	return nil
}
