package stats

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/cgroup"
)

// nodeSample is the whole machine, in the terms of a cgroup. Its memory limit is what the machine has.
type nodeSample struct {
	booted time.Time
	cpu    cgroup.CPUStats
	memory cgroup.MemoryStats
}

// measureNode takes as the working set all that is not available, so that it agrees with the eviction threshold.
func measureNode() (nodeSample, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nodeSample{}, fmt.Errorf("opening /proc: %w", err)
	}
	kernel, cpuErr := proc.Stat()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(cpuErr, memoryErr); err != nil {
		return nodeSample{}, fmt.Errorf("measuring the node: %w", err)
	}
	bytes := func(kibibytes *uint64) int64 { return int64(ptr.Deref(kibibytes, 0)) << 10 }
	times := kernel.CPUTotal
	user := time.Duration((times.User + times.Nice) * float64(time.Second))
	system := time.Duration((times.System + times.IRQ + times.SoftIRQ) * float64(time.Second))
	return nodeSample{
		booted: time.Unix(int64(kernel.BootTime), 0),
		cpu:    cgroup.CPUStats{Total: user + system, User: user, System: system},
		memory: cgroup.MemoryStats{
			Limit:      bytes(memory.MemTotal),
			Usage:      bytes(memory.MemTotal) - bytes(memory.MemFree),
			WorkingSet: bytes(memory.MemTotal) - bytes(memory.MemAvailable),
			RSS:        bytes(memory.AnonPages),
			Cache:      bytes(memory.Cached),
			Mapped:     bytes(memory.Mapped),
			Swap:       bytes(memory.SwapTotal) - bytes(memory.SwapFree),
		},
	}, nil
}

// link is a network interface with its counters.
type link = procfs.NetDevLine

// linksOf lists those in a process's network namespace by name, without the loopback. A process that has gone has none.
func linksOf(pid int) (links []link) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	all, _ := process.NetDev()
	for name, one := range all {
		if name != "lo" {
			links = append(links, one)
		}
	}
	slices.SortFunc(links, func(a, b link) int { return strings.Compare(a.Name, b.Name) })
	return links
}

// nodeLinks leaves out the node's ends of the pods' links, which come and go with them.
func nodeLinks() []link {
	return slices.DeleteFunc(linksOf(os.Getpid()), func(one link) bool {
		return strings.HasPrefix(one.Name, "veth") || strings.HasPrefix(one.Name, "berth")
	})
}

// defaultLink names the interface of the node's default route, or is "".
func defaultLink() string {
	routes, _ := os.ReadFile("/proc/net/route")
	for line := range strings.Lines(string(routes)) {
		// The columns are the interface, the destination, five others and the mask.
		if words := strings.Fields(line); len(words) > 7 && words[1] == "00000000" && words[7] == "00000000" {
			return words[0]
		}
	}
	return ""
}

// deviceName turns MAJOR:MINOR into a path in /dev, if the kernel has a name for it.
func deviceName(numbers string) string {
	target, err := os.Readlink("/sys/dev/block/" + numbers)
	if err != nil {
		return numbers
	}
	return "/dev/" + filepath.Base(target)
}

// processIDs says how many the node has, and how many its threads hold.
func processIDs() (limit, used int64, err error) {
	limitText, limitErr := os.ReadFile("/proc/sys/kernel/pid_max")
	load, loadErr := os.ReadFile("/proc/loadavg")
	// Its fourth word is RUNNABLE/ALL.
	_, all, _ := strings.Cut(string(load), "/")
	all, _, _ = strings.Cut(all, " ")
	limit, parseLimitErr := strconv.ParseInt(strings.TrimSpace(string(limitText)), 10, 64)
	used, parseUsedErr := strconv.ParseInt(all, 10, 64)
	if err := errors.Join(limitErr, loadErr, parseLimitErr, parseUsedErr); err != nil {
		return 0, 0, fmt.Errorf("counting the process IDs: %w", err)
	}
	return limit, used, nil
}
