package podcgroup

import (
	"cmp"
	"math"
	"os"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

const (
	// The kernel's bounds on CPU shares.
	minShares, maxShares = 2, 262144

	unlimited = math.MaxInt64
)

// limits are in the kernel's units. One that is zero stays as it is.
type limits struct {
	// weight is cpu.shares on v1, and cpu.weight on v2.
	weight int64
	// quota is the microseconds of each runtime.CPUPeriod.
	quota        int64
	memory, pids int64
}

func limitsOf(resources runtime.Resources) limits {
	// The kernel counts whole pages.
	page := int64(os.Getpagesize())
	converted := limits{quota: resources.CPUQuota.Microseconds(), memory: resources.MemoryBytes / page * page, pids: resources.PIDs}
	if resources.CPUShares > 0 {
		converted.weight = weightOf(resources.CPUShares)
	}
	return converted
}

// weightOf converts as the kubelet does, from one range to the other.
func weightOf(shares int64) int64 {
	const maxWeight = 10000
	if cgroup.Unified() {
		return 1 + (shares-minShares)*(maxWeight-1)/(maxShares-minShares)
	}
	return shares
}

func (l limits) orUnlimited() limits {
	return limits{weight: l.weight, quota: cmp.Or(l.quota, unlimited), memory: cmp.Or(l.memory, unlimited), pids: cmp.Or(l.pids, unlimited)}
}

func (l limits) atLeast(other limits) limits {
	l.quota, l.memory = max(l.quota, other.quota), max(l.memory, other.memory)
	return l
}
