// Package eviction watches the node's memory and disks. It sets the pressure conditions, has images collected, and evicts pods.
// Victim, which chooses the pod, is pure.
package eviction

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/pressure"
	"berth/internal/agent/volume"
	"berth/internal/agent/watchdog"
	"berth/runtime"
	"berth/status"
)

// Config says how the node protects itself.
type Config struct {
	Thresholds pressure.Thresholds
	// Interval is how often memory and disks are measured. Free space sends no event.
	Interval time.Duration
	// Transition is how long a pressure condition outlasts its cause, and how long an evicted pod stays down.
	Transition time.Duration
	// PodsMemoryLimit is that of all pods together, or zero if no memory is reserved.
	PodsMemoryLimit int64
}

// Options are the Manager's collaborators and settings.
type Options struct {
	Config
	Pods    Pods
	Runtime runtime.Runtime
	Images  ImageCollector
	// ImageNames lists the references under which the node may hold an image.
	ImageNames func(image string) []string
	// Root is the agent's root folder.
	Root   string
	Layout volume.Layout
	Status *status.Store
	Log    *slog.Logger
	Loops  *watchdog.Loops
}

// Pressure has an entry for each node condition that holds, and describes the shortage.
type Pressure map[v1.NodeConditionType]string

const (
	// watchdogTimeout allows for measuring large volumes, which has no deadline.
	watchdogTimeout = 30 * time.Minute
	roundTimeout    = 2 * time.Minute
	inspectTimeout  = 15 * time.Second
	// sourceTimeout is how long evictions for a disk wait for the sources, without which no image is collected first.
	sourceTimeout = time.Minute
)

// Manager is the eviction manager. One goroutine at a time uses it.
type Manager struct {
	options Options
	began   time.Time
	disks   disks
	// connected means that the runtime may be called.
	connected bool
	// pressure is the last that was measured, and lastShort when each condition's shortage was last seen.
	pressure  Pressure
	lastShort map[v1.NodeConditionType]time.Time
	baselines map[pressure.Signal]Baseline
	victims   map[types.UID]*victim
	// futile has the shortages that no eviction would end. Each is logged once.
	futile map[pressure.Signal]futility
	// loggedUnknownSource keeps the log from repeating why no image is collected.
	loggedUnknownSource string
}

// NewManager starts nothing.
func NewManager(options Options) *Manager {
	return &Manager{
		options:   options,
		began:     time.Now(),
		pressure:  Pressure{},
		lastShort: map[v1.NodeConditionType]time.Time{},
		baselines: map[pressure.Signal]Baseline{},
		victims:   map[types.UID]*victim{},
		futile:    map[pressure.Signal]futility{},
	}
}

// Run works until ctx ends. It calls changed, which must not block, whenever the pressure differs from the last UpdatePressure.
func (m *Manager) Run(ctx context.Context, changed func(Pressure)) {
	m.connected = true
	m.loadBaselines()
	loop := m.options.Loops.Add("eviction", watchdogTimeout)
	defer loop.Leave()
	for {
		m.round(ctx, changed)
		if loop.Wait(ctx, nil, m.options.Interval) != nil {
			return
		}
	}
}

func (m *Manager) round(ctx context.Context, changed func(Pressure)) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	m.findImageDir(ctx)
	inventory, known := m.options.Pods.Inventory(ctx)
	if known {
		// An unused image is a cheaper loss than a pod.
		m.collectImages(ctx, inventory)
	}
	before := m.pressure
	if now := m.UpdatePressure(); !maps.Equal(now, before) {
		m.options.Log.Warn("the node's pressure has changed", "memory", now[v1.NodeMemoryPressure], "disk", now[v1.NodeDiskPressure])
		changed(now)
	}
	if known {
		m.evictPods(ctx, inventory)
	}
}

// UpdatePressure measures the node and sets its conditions. Nothing changes the result afterwards.
func (m *Manager) UpdatePressure() Pressure {
	shortages := m.measureShortages()
	now, next := time.Now(), maps.Clone(m.pressure)
	// The most urgent shortage of a condition comes first, and is the one that describes it.
	for _, shortage := range slices.Backward(shortages) {
		condition := shortage.Signal.Condition()
		next[condition] = shortage.String()
		m.lastShort[condition] = now
	}
	for _, condition := range []v1.NodeConditionType{v1.NodeMemoryPressure, v1.NodeDiskPressure} {
		if now.Sub(m.lastShort[condition]) > m.options.Transition {
			delete(next, condition)
		}
		shortage, short := next[condition]
		m.options.Status.SetPressure(condition, short, shortage)
	}
	m.pressure = next
	return next
}

func (m *Manager) measureLevels() map[pressure.Signal]pressure.Level {
	levels, err := pressure.Measure(m.options.Root, m.disks.imageDir)
	if err != nil {
		m.options.Log.Debug("cannot measure all of the node", "error", err)
	}
	if m.options.PodsMemoryLimit > 0 && m.connected {
		levels[pressure.Memory] = m.withinPodsLimit(levels[pressure.Memory])
	}
	return levels
}

// withinPodsLimit has a pod evicted before the kernel kills one at that limit.
func (m *Manager) withinPodsLimit(memory pressure.Level) pressure.Level {
	ctx, cancel := context.WithTimeout(context.Background(), inspectTimeout)
	defer cancel()
	used, err := m.options.Runtime.MemoryOfPods(ctx)
	if err != nil {
		m.options.Log.Debug("cannot measure the pods' memory", "error", err)
		return memory
	}
	memory.Available = min(memory.Available, m.options.PodsMemoryLimit-used)
	return memory
}

func (m *Manager) measureShortages() []pressure.Shortage {
	return m.options.Thresholds.Shortages(m.measureLevels())
}
