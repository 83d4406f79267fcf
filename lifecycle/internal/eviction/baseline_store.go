package eviction

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"berth/internal/agent/host/pressure"
	"berth/internal/statefile"
)

// updateBaseline notes what the static pods hold of a disk that is not short, so that a later shortage can be traced to its cause.
func (m *Manager) updateBaseline(ctx context.Context, signal pressure.Signal, level pressure.Level, pods []Pod, meter *meter) {
	if signal == pressure.Memory || level.Capacity == 0 || !m.baselines[signal].Outdated(level) {
		return
	}
	static := slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return !pod.Static })
	consumers := m.consumers(ctx, signal, static, meter)
	if meter.incomplete {
		// What could not be measured would later pass for growth.
		return
	}
	// What a pod has written meanwhile may be the very cause.
	level = m.measureLevels()[signal]
	if shortage, short := m.options.Thresholds.Shortage(signal, level); !short {
		m.renewBaseline(shortage, consumers)
	}
}

// renewBaseline also stores it, so that a restart of the agent changes no decision.
func (m *Manager) renewBaseline(disk pressure.Shortage, consumers []Consumer) {
	m.baselines[disk.Signal] = m.baselines[disk.Signal].Next(disk, consumers)
	if err := m.baselinesFile().Save(m.baselines); err != nil {
		m.options.Log.Warn("cannot store who holds what of the disks", "error", err)
	}
}

func (m *Manager) baselinesFile() statefile.File[map[pressure.Signal]Baseline] {
	return statefile.File[map[pressure.Signal]Baseline]{Path: BaselinesPath(m.options.Root)}
}

// BaselinesPath is the file that says who held what of the disks when they last had enough free space.
func BaselinesPath(root string) string { return filepath.Join(root, "disk-usage.json") }

func (m *Manager) loadBaselines() {
	stored, _, err := m.baselinesFile().Load()
	if err != nil {
		m.options.Log.Warn("cannot read who held what of the disks", "error", err)
	}
	maps.Copy(m.baselines, stored)
}
