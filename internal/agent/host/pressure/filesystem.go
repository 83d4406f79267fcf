package pressure

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// SameFileSystem reports whether two paths draw on the same space. It goes by the mounts, as each subvolume of btrfs has a device number of its own.
func SameFileSystem(a, b string) (bool, error) {
	first, err := deviceOf(a)
	if err != nil {
		return false, err
	}
	second, err := deviceOf(b)
	return first == second, err
}

func deviceOf(path string) (device [2]int, err error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return device, fmt.Errorf("finding the file system of %s: %w", path, err)
	}
	mounts, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(resolved+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/"), false
	})
	if err != nil {
		return device, fmt.Errorf("finding the file system of %s: %w", path, err)
	}
	innermost := ""
	for _, mount := range mounts {
		if len(mount.Mountpoint) >= len(innermost) {
			innermost = mount.Mountpoint
			device = [2]int{mount.Major, mount.Minor}
		}
	}
	return device, nil
}
