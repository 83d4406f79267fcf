// Package diskusage measures what trees of files take of their file system.
package diskusage

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Usage is an amount of a file system.
type Usage struct {
	Bytes, Inodes int64
}

// Plus returns the sum.
func (u Usage) Plus(other Usage) Usage {
	return Usage{Bytes: u.Bytes + other.Bytes, Inodes: u.Inodes + other.Inodes}
}

// Counter counts a file once, however many hard links it has in the trees that it measures. Its zero value is ready to use.
type Counter struct {
	linked sets.Set[inode]
}

type inode struct {
	major, minor uint32
	number       uint64
}

// Measure leaves out what is mounted below the root. What cannot be read counts as nothing.
func (c *Counter) Measure(root string) Usage {
	var usage Usage
	var top inode
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Statx_t
		if err != nil || unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &stat) != nil {
			return nil
		}
		file := inode{major: stat.Dev_major, minor: stat.Dev_minor, number: stat.Ino}
		if path == root {
			top = file
		}
		// A bind mount from the same file system has the same device.
		mounted := path != root && (file.major != top.major || file.minor != top.minor || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0)
		switch {
		case mounted && entry.IsDir():
			return fs.SkipDir
		case mounted:
		case entry.IsDir() || stat.Nlink < 2 || c.firstLink(file):
			usage = usage.Plus(Usage{Bytes: int64(stat.Blocks) * 512, Inodes: 1})
		}
		return nil
	})
	return usage
}

func (c *Counter) firstLink(file inode) bool {
	if c.linked.Has(file) {
		return false
	}
	if c.linked == nil {
		c.linked = sets.New[inode]()
	}
	c.linked.Insert(file)
	return true
}
