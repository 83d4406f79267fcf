// Package cgroup reads figures from cgroups, v1 and v2, under either driver.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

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

// OOMKills counts the processes that the kernel has killed in a cgroup. One that is gone has none.
func OOMKills(group string) int64 {
	file := filepath.Join(root, "memory", group, "memory.oom_control")
	if Unified() {
		file = filepath.Join(root, group, "memory.events")
	}
	kills, _ := ReadNumber(file, "oom_kill")
	return kills
}

// Usage is what a container uses.
type Usage struct {
	// CPU is the total since it started.
	CPU time.Duration
	// Memory is the working set in bytes: all but the file cache that is easy to drop.
	Memory int64
}

// NameOf is that of a container's cgroup on containerd. Without the dashes, a search for a pod's UID finds only the pod's own cgroup.
func NameOf(containerID string) string { return strings.ReplaceAll(containerID, "-", "") }

// Names reports whether the path of a process's cgroup holds a container's ID, or the NameOf that.
func Names(pid int, containerID string) bool {
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return err == nil && strings.Contains(NameOf(string(membership)), NameOf(containerID))
}

// UsageOf reads the cgroup that a process is in.
func UsageOf(pid int) (Usage, error) {
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return Usage{}, fmt.Errorf("finding the process's cgroup: %w", err)
	}
	// Each line is ID:CONTROLLERS:PATH. The one for v2 names no controller.
	groups := map[string]string{}
	for line := range strings.Lines(string(membership)) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 {
			for controller := range strings.SplitSeq(parts[1], ",") {
				groups[controller] = filepath.Join(root, controller, parts[2])
			}
		}
	}
	var errs []error
	read := func(controller, file, key string) int64 {
		value, err := ReadNumber(filepath.Join(groups[controller], file), key)
		errs = append(errs, err)
		return value
	}
	var usage Usage
	unified, cpuGroup := Unified(), groups[""]
	if unified {
		usage.CPU = time.Duration(read("", "cpu.stat", "usage_usec")) * time.Microsecond
	} else {
		cpuGroup = groups["cpuacct"]
		usage.CPU = time.Duration(read("cpuacct", "cpuacct.usage", ""))
	}
	switch {
	case !HasMemoryController():
		usage.Memory = memoryOfProcesses(cpuGroup)
	case unified:
		usage.Memory = read("", "memory.current", "") - read("", "memory.stat", "inactive_file")
	default:
		usage.Memory = read("memory", "memory.usage_in_bytes", "") - read("memory", "memory.stat", "total_inactive_file")
	}
	usage.Memory = max(usage.Memory, 0)
	return usage, errors.Join(errs...)
}

// memoryOfProcesses adds up what a cgroup's processes hold besides files. A page that they share counts for each.
func memoryOfProcesses(group string) (bytes int64) {
	// A cgroup or a process that has just gone holds nothing.
	pids, _ := os.ReadFile(filepath.Join(group, "cgroup.procs"))
	for pid := range strings.FieldsSeq(string(pids)) {
		pages, _ := os.ReadFile("/proc/" + pid + "/statm")
		var size, resident, ofFiles int64
		_, _ = fmt.Sscan(string(pages), &size, &resident, &ofFiles)
		bytes += (resident - ofFiles) * int64(os.Getpagesize())
	}
	return bytes
}

// ReadNumber reads the number after a key, or with no key the file's only number.
func ReadNumber(path, key string) (int64, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("reading the cgroup: %w", err)
	}
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) > 0 && (key == "" || words[0] == key) {
			number, err := strconv.ParseInt(words[len(words)-1], 10, 64)
			if err != nil {
				return 0, fmt.Errorf("parsing %s: %w", path, err)
			}
			return number, nil
		}
	}
	return 0, fmt.Errorf("%s has no %s", path, key)
}
