package node

import (
	"fmt"
	"os"
	"strconv"
)

// InotifyLimitFile holds how many inotify instances each user may have. The kernel's default is 128.
const InotifyLimitFile = "/proc/sys/fs/inotify/max_user_instances"

// InotifyLimit returns that limit, and what a node needs. On cgroup v2 the runtime takes one of root's instances for
// each container, and programs in containers that run as root take theirs from the same count.
func InotifyLimit(maxPods int64) (limit, needed int) {
	const instancesPerPod, least = 8, 1024
	needed = max(instancesPerPod*int(maxPods), least)
	limit, err := strconv.Atoi(readText(InotifyLimitFile))
	if err != nil {
		// A kernel without inotify has no limit to raise.
		return needed, needed
	}
	return limit, needed
}

// RaiseInotifyLimit never lowers it.
func RaiseInotifyLimit(maxPods int64) error {
	limit, needed := InotifyLimit(maxPods)
	if limit >= needed {
		return nil
	}
	if err := os.WriteFile(InotifyLimitFile, []byte(strconv.Itoa(needed)), 0); err != nil {
		return fmt.Errorf("raising the limit on inotify instances: %w; set fs.inotify.max_user_instances=%d on the machine", err, needed)
	}
	return nil
}
