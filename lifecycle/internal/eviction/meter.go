package eviction

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/host/diskusage"
	"berth/internal/agent/host/pressure"
	"berth/internal/agent/volume"
	"berth/runtime"
)

// meter measures the pods for one round. It walks a pod's files once, however many signals ask.
type meter struct {
	runtime         runtime.Runtime
	layout          volume.Layout
	disks           disks
	folders, layers map[types.UID]diskusage.Usage
	// incomplete means that the runtime has failed to tell of some container, which then counts as using nothing.
	incomplete bool
}

func (m *Manager) newMeter() *meter {
	return &meter{
		runtime: m.options.Runtime,
		layout:  m.options.Layout,
		disks:   m.disks,
		folders: map[types.UID]diskusage.Usage{},
		layers:  map[types.UID]diskusage.Usage{},
	}
}

// usage returns what a pod's removal would add to a signal.
func (m *meter) usage(ctx context.Context, signal pressure.Signal, uid types.UID) int64 {
	if signal == pressure.Memory {
		return m.memory(ctx, uid)
	}
	var usage diskusage.Usage
	if m.disks.holdFolders(signal) {
		usage = m.folder(uid)
	}
	if m.disks.holdImages(signal) {
		usage = usage.Plus(m.layer(ctx, uid))
	}
	if signal.CountsInodes() {
		return usage.Inodes
	}
	return usage.Bytes
}

func (m *meter) memory(ctx context.Context, uid types.UID) (bytes int64) {
	for _, c := range m.containers(ctx, uid) {
		bytes += cgroup.WorkingSetOf(c.PID, c.ID)
	}
	return bytes
}

func (m *meter) folder(uid types.UID) diskusage.Usage {
	if _, measured := m.folders[uid]; !measured {
		var counter diskusage.Counter
		folder := m.layout.Of(uid)
		m.folders[uid] = counter.Measure(folder.Dir())
		// Logs on another disk would free nothing on this one.
		if logs := folder.LogsDir(); logs != "" {
			if same, _ := pressure.SameFileSystem(logs, m.layout.Root); same {
				m.folders[uid] = m.folders[uid].Plus(counter.Measure(logs))
			}
		}
	}
	return m.folders[uid]
}

func (m *meter) layer(ctx context.Context, uid types.UID) diskusage.Usage {
	if usage, measured := m.layers[uid]; measured {
		return usage
	}
	var usage diskusage.Usage
	for _, c := range m.containers(ctx, uid) {
		written, err := m.runtime.Written(ctx, c.ID)
		if err != nil && !errors.Is(err, runtime.ErrNotFound) {
			m.incomplete = true
		}
		usage = usage.Plus(written)
	}
	m.layers[uid] = usage
	return usage
}

func (m *meter) containers(ctx context.Context, uid types.UID) []runtime.Container {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	observed, err := m.runtime.Inspect(ctx, uid)
	if err != nil {
		m.incomplete = true
	}
	return observed.Containers
}
