package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Lacking lists the controllers that Berth uses and the machine does not offer, and those that are mounted read-only.
func Lacking() (missing, readOnly []string) {
	unified := Unified()
	needed := []string{"cpu", "cpuacct", "memory", "pids", "devices"}
	if unified {
		needed = []string{"cpu", "memory", "pids"}
	}
	// On v1 there is no such file.
	offered, _ := os.ReadFile(filepath.Join(root, "cgroup.controllers"))
	for _, controller := range needed {
		folder := root
		if !unified {
			folder = filepath.Join(root, controller)
		}
		var filesystem unix.Statfs_t
		switch err := unix.Statfs(folder, &filesystem); {
		case err != nil, unified && !slices.Contains(strings.Fields(string(offered)), controller), !unified && filesystem.Type != unix.CGROUP_SUPER_MAGIC:
			missing = append(missing, controller)
		case filesystem.Flags&unix.ST_RDONLY != 0:
			readOnly = append(readOnly, controller)
		}
	}
	return missing, readOnly
}

// HasMemoryController is false on Raspberry Pi OS, which boots with cgroup_disable=memory.
func HasMemoryController() bool {
	missing, _ := Lacking()
	return !slices.Contains(missing, "memory")
}

// EnableMemoryRemedy tells users how to get that controller.
const EnableMemoryRemedy = "add cgroup_enable=memory to the kernel's command line, which on a Raspberry Pi is in /boot/firmware/cmdline.txt, and reboot"
