// Package cgroup reads figures from cgroups, v1 and v2, under either driver.
package cgroup

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const root = "/sys/fs/cgroup"

// Unified reports whether the node uses cgroup v2.
func Unified() bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(root, &filesystem) == nil && filesystem.Type == unix.CGROUP2_SUPER_MAGIC
}

// LimitsSwap reports whether a swap limit can be asked for. On v2, runc passes over one that cannot be set.
func LimitsSwap() bool {
	_, err := os.Stat(root + "/memory/memory.memsw.limit_in_bytes")
	return err == nil || Unified()
}

// NameOf is that of a container's cgroup on containerd. Without the dashes, a search for a pod's UID finds only the pod's own cgroup.
func NameOf(containerID string) string { return strings.ReplaceAll(containerID, "-", "") }

// Names reports whether the path of a process's cgroup holds a container's ID, or the NameOf that.
func Names(pid int, containerID string) bool {
	membership, err := membershipOf(pid)
	return err == nil && strings.Contains(NameOf(membership), NameOf(containerID))
}

func membershipOf(pid int) (string, error) {
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return "", fmt.Errorf("finding the process's cgroup: %w", err)
	}
	return string(membership), nil
}
