package cgroup

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// OOMGroupFile makes the kernel kill all of a cgroup's processes when one runs out of memory. Only v2 has it.
const OOMGroupFile = "memory.oom.group"

// KillTogether sets OOMGroupFile for a process's cgroup, which must be named after the container, on v2.
func KillTogether(pid int, containerID string) error {
	group, err := OfContainer(pid, containerID)
	if err != nil {
		return err
	}
	if !group.unified || !strings.Contains(group.Path(), containerID) {
		return fmt.Errorf("process %d is not in a cgroup of container %s", pid, containerID)
	}
	if err := os.WriteFile(filepath.Join(group.folder("memory", group.memory), OOMGroupFile), []byte("1"), 0); err != nil {
		return fmt.Errorf("having the cgroup's processes killed together: %w", err)
	}
	return nil
}

// Places lists a cgroup in each hierarchy that has it.
func Places(name string) []string {
	pattern := filepath.Join(root, "*", name)
	if Unified() {
		pattern = filepath.Join(root, name)
	}
	found, _ := filepath.Glob(pattern)
	return found
}

// IsEmpty reports whether a cgroup exists, and has no cgroups below it.
func IsEmpty(name string) bool {
	found := Places(name)
	return len(found) > 0 && !slices.ContainsFunc(found, func(path string) bool {
		entries, err := os.ReadDir(path)
		return err != nil || slices.ContainsFunc(entries, fs.DirEntry.IsDir)
	})
}

// RemoveIfEmpty removes a cgroup, given by its path from the top. The kernel refuses that for one with processes or children.
func RemoveIfEmpty(name string) {
	for _, path := range Places(name) {
		_ = unix.Rmdir(path)
	}
}
