package lifecycle

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"berth/internal/agent/host/pressure"
	"berth/internal/statefile"
)

// updateBaseline notes what the static pods hold of a disk that is not short, so that a later shortage can be traced to its cause.
func (g *guard) updateBaseline(ctx context.Context, signal pressure.Signal, level pressure.Level, pods inventory, usage *meter) {
	if signal == pressure.Memory || level.Capacity == 0 || !g.baselines[signal].Outdated(level) {
		return
	}
	static := slices.DeleteFunc(slices.Clone(pods.pods), func(p inventoryPod) bool { return !p.static })
	consumers := g.consumers(ctx, signal, static, usage)
	if usage.incomplete {
		// What could not be measured would later pass for growth.
		return
	}
	// What a pod has written meanwhile may be the very cause.
	level = g.measureLevels()[signal]
	if shortage, short := g.Eviction.Thresholds.Shortage(signal, level); !short {
		g.renewBaseline(shortage, consumers)
	}
}

// renewBaseline also stores it, so that a restart of the agent changes no decision.
func (g *guard) renewBaseline(disk pressure.Shortage, consumers []pressure.Consumer) {
	g.baselines[disk.Signal] = g.baselines[disk.Signal].Next(disk, consumers)
	if err := g.baselinesFile().Save(g.baselines); err != nil {
		g.Log.Warn("cannot store who holds what of the disks", "error", err)
	}
}

func (g *guard) baselinesFile() statefile.File[map[pressure.Signal]pressure.Baseline] {
	return statefile.File[map[pressure.Signal]pressure.Baseline]{Path: BaselinesPath(g.Owner.Root)}
}

// BaselinesPath is the file in which the eviction guard keeps who held what of the disks when they last had room.
func BaselinesPath(root string) string { return filepath.Join(root, "disk-usage.json") }

func (g *guard) loadBaselines() {
	stored, _, err := g.baselinesFile().Load()
	if err != nil {
		g.Log.Warn("cannot read who held what of the disks", "error", err)
	}
	maps.Copy(g.baselines, stored)
}
