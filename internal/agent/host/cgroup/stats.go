package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	// tick is the unit of v1's user and system times.
	tick = 10 * time.Millisecond
	// noLimit is less than what v1 shows for no memory limit, and more than any machine has.
	noLimit = 1 << 62
)

// Stats are a cgroup's counters and limits. What the kernel does not count is 0.
type Stats struct {
	CPU                CPUStats
	Memory             MemoryStats
	Processes, Threads int64
	// Disks are by MAJOR:MINOR.
	Disks map[string]DiskStats
}

// CPUStats are totals since the cgroup was made.
type CPUStats struct {
	Total, User, System       time.Duration
	Periods, ThrottledPeriods int64
	Throttled                 time.Duration
	// Quota is 0 without a limit.
	Quota, Period time.Duration
}

// MemoryStats are in bytes, but for the counts of faults and kills.
type MemoryStats struct {
	// WorkingSet is Usage without the file cache that is easy to drop.
	Usage, WorkingSet, RSS, Cache, Mapped, Swap int64
	// Limit is 0 without one.
	Limit                             int64
	PageFaults, MajorFaults, OOMKills int64
}

// DiskStats are totals for one block device.
type DiskStats struct {
	Reads, Writes, ReadBytes, WrittenBytes int64
}

// Stats fails for a cgroup that has gone.
func (g Group) Stats() (Stats, error) {
	stats := Stats{
		Memory:    g.Memory(),
		Processes: int64(len(g.processes())),
		Threads:   parseNumber(readText(g.folder("pids", g.pids), "pids.current")),
		Disks:     g.diskStats(),
	}
	// It comes last, so that a cgroup which goes meanwhile gives an error and not zeros.
	cpu, found := g.cpuStats()
	if !found {
		return Stats{}, fmt.Errorf("reading the cgroup %s: it has no CPU time", g.Path())
	}
	stats.CPU = cpu
	return stats, nil
}

// CPUTime is the total since the cgroup was made, or zero if it has gone.
func (g Group) CPUTime() time.Duration {
	stats, _ := g.cpuStats()
	return stats.Total
}

// Memory is all zero for a cgroup that has gone.
func (g Group) Memory() MemoryStats {
	if stats := g.memoryStats(); stats.Usage > 0 {
		return stats
	}
	// The kernel has no memory controller. This is what the processes hold besides files, and a page that they share counts for each.
	var held int64
	for _, pid := range g.processes() {
		var size, resident, ofFiles int64
		_, _ = fmt.Sscan(readText("/proc/"+pid, "statm"), &size, &resident, &ofFiles)
		held += (resident - ofFiles) * int64(os.Getpagesize())
	}
	return MemoryStats{Usage: held, WorkingSet: held, RSS: held}
}

// OOMKills counts the processes that the kernel has killed. A cgroup that has gone has none.
func (g Group) OOMKills() int64 {
	file := "memory.oom_control"
	if g.unified {
		file = "memory.events"
	}
	return readKeys(g.folder("memory", g.memory), file)["oom_kill"]
}

// WorkingSetOf measures a container by one of its processes. One that has exited uses nothing.
func WorkingSetOf(pid int, containerID string) int64 {
	group, err := OfContainer(pid, containerID)
	if err != nil {
		return 0
	}
	return group.Memory().WorkingSet
}

func (g Group) processes() []string {
	return strings.Fields(readText(g.folder("cpuacct", g.cpuacct), "cgroup.procs"))
}

func (g Group) cpuStats() (stats CPUStats, found bool) {
	folder := g.folder("cpu", g.cpu)
	microseconds := func(number int64) time.Duration { return time.Duration(max(number, 0)) * time.Microsecond }
	counts := readKeys(folder, "cpu.stat")
	stats = CPUStats{Periods: counts["nr_periods"], ThrottledPeriods: counts["nr_throttled"]}
	if g.unified {
		quota, period, _ := strings.Cut(readText(folder, "cpu.max"), " ")
		stats.Quota, stats.Period = microseconds(parseNumber(quota)), microseconds(parseNumber(period))
		stats.User, stats.System = microseconds(counts["user_usec"]), microseconds(counts["system_usec"])
		stats.Throttled = microseconds(counts["throttled_usec"])
		total, counted := counts["usage_usec"]
		stats.Total = microseconds(total)
		return stats, counted
	}
	stats.Quota = microseconds(parseNumber(readText(folder, "cpu.cfs_quota_us")))
	stats.Period = microseconds(parseNumber(readText(folder, "cpu.cfs_period_us")))
	stats.Throttled = time.Duration(counts["throttled_time"])
	accounting := g.folder("cpuacct", g.cpuacct)
	ticks := readKeys(accounting, "cpuacct.stat")
	stats.User, stats.System = time.Duration(ticks["user"])*tick, time.Duration(ticks["system"])*tick
	total := readText(accounting, "cpuacct.usage")
	stats.Total = time.Duration(parseNumber(total))
	return stats, total != ""
}

func (g Group) memoryStats() MemoryStats {
	folder := g.folder("memory", g.memory)
	number := func(file string) int64 { return parseNumber(readText(folder, file)) }
	counts := readKeys(folder, "memory.stat")
	if g.unified {
		used := number("memory.current")
		return MemoryStats{
			Usage:       used,
			WorkingSet:  max(used-counts["inactive_file"], 0),
			RSS:         counts["anon"],
			Cache:       counts["file"],
			Mapped:      counts["file_mapped"],
			Swap:        number("memory.swap.current"),
			Limit:       number("memory.max"),
			PageFaults:  counts["pgfault"],
			MajorFaults: counts["pgmajfault"],
			OOMKills:    g.OOMKills(),
		}
	}
	used, limit := number("memory.usage_in_bytes"), number("memory.limit_in_bytes")
	if limit >= noLimit {
		limit = 0
	}
	return MemoryStats{
		Usage:       used,
		WorkingSet:  max(used-counts["total_inactive_file"], 0),
		RSS:         counts["total_rss"],
		Cache:       counts["total_cache"],
		Mapped:      counts["total_mapped_file"],
		Swap:        counts["total_swap"],
		Limit:       limit,
		PageFaults:  counts["total_pgfault"],
		MajorFaults: counts["total_pgmajfault"],
		OOMKills:    g.OOMKills(),
	}
}

func (g Group) diskStats() map[string]DiskStats {
	folder := g.folder("blkio", g.blkio)
	disks := map[string]DiskStats{}
	if g.unified {
		// A line is DEVICE KEY=NUMBER...
		for line := range strings.Lines(readText(folder, "io.stat")) {
			device, pairs, _ := strings.Cut(strings.TrimSpace(line), " ")
			counts := parseKeys(strings.NewReplacer(" ", "\n", "=", " ").Replace(pairs))
			disks[device] = DiskStats{Reads: counts["rios"], Writes: counts["wios"], ReadBytes: counts["rbytes"], WrittenBytes: counts["wbytes"]}
		}
		return disks
	}
	// A line is DEVICE OPERATION NUMBER.
	calls, bytes := readKeys(folder, "blkio.throttle.io_serviced_recursive"), readKeys(folder, "blkio.throttle.io_service_bytes_recursive")
	for key := range calls {
		if device, isRead := strings.CutSuffix(key, " Read"); isRead {
			write := device + " Write"
			disks[device] = DiskStats{Reads: calls[key], Writes: calls[write], ReadBytes: bytes[key], WrittenBytes: bytes[write]}
		}
	}
	return disks
}

// readText takes a file that is missing as empty: which ones exist depends on the kernel and its controllers.
func readText(folder, file string) string {
	if folder == "" {
		return ""
	}
	content, _ := os.ReadFile(filepath.Join(folder, file))
	return string(content)
}

func readKeys(folder, file string) map[string]int64 { return parseKeys(readText(folder, file)) }

// parseKeys maps the start of each line to the number that ends it.
func parseKeys(text string) map[string]int64 {
	numbers := map[string]int64{}
	for line := range strings.Lines(text) {
		if end := strings.LastIndexByte(line, ' '); end > 0 {
			numbers[line[:end]] = parseNumber(line[end:])
		}
	}
	return numbers
}

// parseNumber gives 0 for a word such as "max".
func parseNumber(text string) int64 {
	number, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return number
}
