package pressure

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/api/podspec"
)

// ResourcePIDs is the kubelet's name for process IDs, among what can be reserved.
const ResourcePIDs v1.ResourceName = "pid"

// Resources are the node's.
type Resources struct {
	Capacity v1.ResourceList
	// Allocatable is what pods may request: all but what is reserved, and the thresholds.
	Allocatable v1.ResourceList
	// Limits are what pods may use together, of each resource that has a reservation.
	Limits v1.ResourceList
}

// Resources measures the node.
func (t Thresholds) Resources(root string, maxPods int64, reserved v1.ResourceList) (Resources, error) {
	levels, err := Measure(root, "")
	if err != nil {
		return Resources{}, err
	}
	bytes := func(amount int64) resource.Quantity { return *resource.NewQuantity(amount, resource.BinarySI) }
	count := func(amount int64) resource.Quantity { return *resource.NewQuantity(amount, resource.DecimalSI) }
	memory, disk := levels[Memory].Capacity, levels[NodeBytes].Capacity
	capacity := v1.ResourceList{
		v1.ResourceCPU:              count(int64(runtime.NumCPU())),
		v1.ResourcePods:             count(maxPods),
		v1.ResourceMemory:           bytes(memory),
		v1.ResourceEphemeralStorage: bytes(disk),
	}
	thresholds := v1.ResourceList{v1.ResourceMemory: bytes(t[Memory].Of(memory)), v1.ResourceEphemeralStorage: bytes(t[NodeBytes].Of(disk))}
	limits := without(podspec.Sum(capacity, v1.ResourceList{ResourcePIDs: count(maxPIDs())}), reserved)
	maps.DeleteFunc(limits, func(name v1.ResourceName, _ resource.Quantity) bool {
		_, isReserved := reserved[name]
		return !isReserved
	})
	for name, left := range limits {
		if left.IsZero() {
			return Resources{}, fmt.Errorf("--system-reserved and --kube-reserved leave pods no %s; lower them", name)
		}
	}
	return Resources{Capacity: capacity, Allocatable: without(capacity, podspec.Sum(reserved, thresholds)), Limits: limits}, nil
}

// without leaves no amount below zero.
func without(all, taken v1.ResourceList) v1.ResourceList {
	rest := all.DeepCopy()
	for name, amount := range rest {
		amount.Sub(taken[name])
		if amount.Sign() < 0 {
			amount.Set(0)
		}
		rest[name] = amount
	}
	return rest
}

// maxPIDs is the lower of the kernel's two limits on tasks.
func maxPIDs() int64 {
	least := int64(1 << 22)
	for _, file := range []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"} {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, limit)
		}
	}
	return least
}
