package scheduler

import (
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// maxAmount keeps sums from overflowing. It is 4 PiB, or as many millicores.
const maxAmount = 1 << 52

// resources are resources as plain numbers, as each is compared for every pod on every node.
type resources struct {
	milliCPU, memory, pods int64
	// others are ephemeral storage, huge pages and extended resources.
	others map[v1.ResourceName]int64
}

func resourcesOf(list v1.ResourceList) (a resources) {
	for name, quantity := range list {
		switch name {
		case v1.ResourceCPU:
			a.milliCPU = scaled(quantity, resource.Milli)
		case v1.ResourceMemory:
			a.memory = scaled(quantity, 0)
		case v1.ResourcePods:
			a.pods = scaled(quantity, 0)
		default:
			a.addOther(name, scaled(quantity, 0))
		}
	}
	return a
}

func scaled(quantity resource.Quantity, scale resource.Scale) int64 {
	// Cmp may change the form of what it is given, which others are reading.
	quantity = quantity.DeepCopy()
	if quantity.Cmp(*resource.NewScaledQuantity(maxAmount, scale)) > 0 {
		return maxAmount
	}
	return quantity.ScaledValue(scale)
}

func (a resources) equal(b resources) bool {
	return a.milliCPU == b.milliCPU && a.memory == b.memory && a.pods == b.pods && maps.Equal(a.others, b.others)
}

// add subtracts with a sign of -1.
func (a *resources) add(b resources, sign int) {
	a.milliCPU += int64(sign) * b.milliCPU
	a.memory += int64(sign) * b.memory
	a.pods += int64(sign) * b.pods
	for name, amount := range b.others {
		a.addOther(name, int64(sign)*amount)
	}
}

func (a *resources) addOther(name v1.ResourceName, amount int64) {
	if a.others == nil {
		a.others = map[v1.ResourceName]int64{}
	}
	adjust(a.others, name, amount)
}

// adjust keeps no zero, so that a map of counts does not grow without end.
func adjust[K comparable, N int | int64](counts map[K]N, key K, by N) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}
