package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// MemoryCap is a memory cgroup without swap, of either version. The kernel kills a process that outgrows it.
type MemoryCap struct {
	host *Host
	dir  string
	// peakFile is missing from cgroup v2 before Linux 5.19.
	peakFile string
}

// CapMemory makes one below the host's cgroup.
func (h *Host) CapMemory(mebibytes int) MemoryCap {
	h.T.Helper()
	limit := strconv.Itoa(mebibytes << 20)
	c := MemoryCap{h, filepath.Join("/sys/fs/cgroup/memory", h.Cgroup, "capped"), "memory.max_usage_in_bytes"}
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err != nil {
		h.Shell(`mkdir -p "$1"; cd "$1"
			echo "$2" >memory.limit_in_bytes
			echo 0 >memory.swappiness
			[ ! -e memory.memsw.limit_in_bytes ] || echo "$2" >memory.memsw.limit_in_bytes`, c.dir, limit)
		return c
	}
	c.dir, c.peakFile = filepath.Join("/sys/fs/cgroup", h.Cgroup, "capped"), "memory.peak"
	h.Shell(`mkdir -p "$1"; cd "$1"
		for parent in ../.. ..; do grep -qw memory "$parent/cgroup.subtree_control" || echo +memory >"$parent/cgroup.subtree_control"; done
		echo "$2" >memory.max
		[ ! -e memory.swap.max ] || echo 0 >memory.swap.max`, c.dir, limit)
	return c
}

// Hold moves a running process in. What it has allocated until then is not counted.
func (c MemoryCap) Hold(p *Process) {
	c.host.T.Helper()
	c.host.Must(os.WriteFile(filepath.Join(c.dir, "cgroup.procs"), []byte(strconv.Itoa(p.PID())), 0))
}

// Start is the host's Start under the cap.
func (c MemoryCap) Start(program string, args ...string) *Process {
	c.host.T.Helper()
	return c.host.Start("sh", append([]string{"-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, c.dir, program}, args...)...)
}

// Peak is the most that was in use at once, for a test's log.
func (c MemoryCap) Peak() string {
	text, _ := os.ReadFile(filepath.Join(c.dir, c.peakFile))
	bytes, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return "unknown"
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}
