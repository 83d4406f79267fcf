package eviction

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/host/pressure"
)

// Baseline is who held what of a disk when it last had enough free space. It is a stored format, and its zero value knows nothing.
type Baseline struct {
	Available int64 `json:"available"`
	// Outside is all that static pods did not hold.
	Outside int64                 `json:"outside"`
	Static  map[types.UID]Holding `json:"static"`
	// Short means that the disk has since been found short through no static pod's doing.
	Short bool `json:"short,omitempty"`
}

// Holding is a static pod's part in a Baseline.
type Holding struct {
	Usage int64 `json:"usage"`
	// OutsideAtStart is Outside as the pod found it, or 0 if that is not known.
	OutsideAtStart int64 `json:"outsideAtStart"`
}

// Taken is false for the zero value.
func (b Baseline) Taken() bool { return b.Static != nil }

// Outdated holds once the disk has moved by a hundredth of its size. Measuring the pods more often would keep an idle node busy.
func (b Baseline) Outdated(level pressure.Level) bool {
	moved := level.Available - b.Available
	return !b.Taken() || b.Short || max(moved, -moved) > level.Capacity/100
}

// Next returns the baseline that follows this one: of a disk that has enough free space, or of one that is short for no cause that can be evicted.
func (b Baseline) Next(disk pressure.Shortage, consumers []Consumer) Baseline {
	if b.Taken() && disk.Missing() > 0 {
		b.Short = true
		return b
	}
	next := Baseline{
		Available: disk.Level.Available,
		Outside:   heldOutside(disk.Level, consumers),
		Static:    map[types.UID]Holding{},
		Short:     disk.Missing() > 0,
	}
	for _, c := range consumers {
		if !c.Static {
			continue
		}
		holding := Holding{Usage: c.Usage, OutsideAtStart: b.holding(c.UID).OutsideAtStart}
		// A pod that holds nothing is at its start, as after an eviction.
		if c.Usage < negligible(disk.Signal) {
			holding.OutsideAtStart = next.Outside
		}
		next.Static[c.UID] = holding
	}
	return next
}

func (b Baseline) holding(uid types.UID) Holding {
	if holding, present := b.Static[uid]; present {
		return holding
	}
	return Holding{OutsideAtStart: b.Outside}
}

// causes picks the static pods that a shortage is due to. Only one that has grown since the baseline can be, and at least
// half as much as any other. Then it has either filled the disk or is using up the reserve.
func (b Baseline) causes(shortage pressure.Shortage, consumers []Consumer) sets.Set[types.UID] {
	causes := sets.New[types.UID]()
	if !b.Taken() {
		return causes
	}
	growth := func(c Consumer) int64 { return max(c.Usage-b.holding(c.UID).Usage, 0) }
	var mostGrowth, allGrowth, mostUsage int64
	for _, c := range consumers {
		if c.Static {
			mostGrowth = max(mostGrowth, growth(c))
			allGrowth += growth(c)
			mostUsage = max(mostUsage, c.Usage)
		}
	}
	outside := heldOutside(shortage.Level, consumers)
	// The disk would be full after as much again, whoever made it short.
	usingUpReserve := allGrowth >= max(shortage.Threshold/3, shortage.Level.Available)
	for _, c := range consumers {
		if !c.Static || growth(c) == 0 || 2*growth(c) < mostGrowth {
			continue
		}
		crossedThreshold := !b.Short && growth(c) > outside-b.Outside
		// Whoever writes last to a disk that others have filled is not its cause.
		holdsMost := c.Usage > outside-b.holding(c.UID).OutsideAtStart && 10*c.Usage >= mostUsage
		if (crossedThreshold && holdsMost) || usingUpReserve {
			causes.Insert(c.UID)
		}
	}
	return causes
}

func heldOutside(level pressure.Level, consumers []Consumer) int64 {
	held := level.Capacity - level.Available
	for _, c := range consumers {
		if c.Static {
			held -= c.Usage
		}
	}
	return held
}
