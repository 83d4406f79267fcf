package eviction

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/pressure"
)

// victim is a pod that has been evicted, until the node's measurements are sure to show that.
type victim struct {
	forMemory bool
	// usage is what it held of each signal when it was last measured.
	usage    map[pressure.Signal]int64
	hasFreed func() bool
	// freed is the last answer of hasFreed. A runtime may take a moment more, so the victim still counts for one round.
	freed bool
}

// futileRounds is how long a disk that stays as it is goes without another walk through every pod's files.
const futileRounds = 30

// futility is the finding that no eviction would end a shortage.
type futility struct {
	available int64
	until     time.Time
}

func (f futility) holds(shortage pressure.Shortage) bool {
	moved := shortage.Level.Available - f.available
	return time.Now().Before(f.until) && max(moved, -moved) <= shortage.Threshold/100
}

// evictPods makes the evictions of one round.
func (m *Manager) evictPods(ctx context.Context, inventory Inventory) {
	m.reviewVictims()
	meter, levels := m.newMeter(), m.measureLevels()
	mayEvictForDisks := !inventory.Incomplete || time.Since(m.began) > sourceTimeout
	for _, signal := range m.options.Thresholds.Signals() {
		shortage, short := m.options.Thresholds.Shortage(signal, levels[signal])
		switch {
		case !short:
			delete(m.futile, signal)
			m.updateBaseline(ctx, signal, levels[signal], inventory.Pods, meter)
		case signal == pressure.Memory, mayEvictForDisks && !m.futile[signal].holds(shortage):
			m.relieve(ctx, signal, inventory.Pods, meter)
		}
	}
	m.enforceStorageLimits(ctx, inventory.Pods, meter)
}

func (m *Manager) reviewVictims() {
	for uid, v := range m.victims {
		if v.freed {
			delete(m.victims, uid)
			continue
		}
		v.freed = v.hasFreed()
	}
}

// relieve evicts one pod if that helps to end a shortage.
func (m *Manager) relieve(ctx context.Context, signal pressure.Signal, pods []Pod, meter *meter) {
	consumers := m.consumers(ctx, signal, pods, meter)
	// Read after the pods, so that one which has just gone does not leave a shortage with nobody to account for it.
	shortage, short := m.options.Thresholds.Shortage(signal, m.measureLevels()[signal])
	if !short {
		return
	}
	chosen, outcome := Victim(shortage, m.baselines[signal], consumers)
	switch {
	case outcome == Evict:
		delete(m.futile, signal)
		message := fmt.Sprintf("the node's %s, and the pod used %s", shortage, formatAmount(signal, chosen.Usage))
		if v := m.evict(chosen.Pod, message, signal == pressure.Memory); v != nil {
			v.usage[signal] = chosen.Usage
		}
	case outcome == Futile && !slices.ContainsFunc(pods, func(pod Pod) bool { return !pod.Observed }):
		if _, logged := m.futile[signal]; !logged {
			m.options.Log.Warn("no pod is evicted, as those that may be have not caused the shortage or would not end it", "shortage", shortage.String())
		}
		m.futile[signal] = futility{available: shortage.Level.Available, until: time.Now().Add(futileRounds * m.options.Interval)}
		if signal != pressure.Memory && !m.baselines[signal].Short && !meter.incomplete {
			m.renewBaseline(shortage, consumers)
		}
	}
}

// consumers takes a pod that stops for the sake of a disk as no relief for memory, which cannot wait for its grace period.
func (m *Manager) consumers(ctx context.Context, signal pressure.Signal, pods []Pod, meter *meter) []Consumer {
	var consumers []Consumer
	forMemory := signal == pressure.Memory
	for _, pod := range pods {
		c := Consumer{UID: pod.UID, Static: pod.Static, Usage: meter.usage(ctx, signal, pod.UID), Releasing: pod.ReleasesDisk}
		if forMemory {
			c.Releasing = pod.ReleasesMemory
		}
		// The files that an earlier run has left in memory are in no container's cgroup.
		if forMemory && pod.Desired != nil {
			held, _ := m.options.Layout.Of(pod.UID).MemoryUsage(&pod.Desired.Spec)
			c.Usage = max(c.Usage, held)
		}
		switch v := m.victims[pod.UID]; {
		case v != nil && v.forMemory == forMemory:
			v.usage[signal] = max(v.usage[signal], c.Usage)
			c.Usage = v.usage[signal]
			c.Releasing = true
		case v == nil && pod.Evictable:
			c.Pod = pod.Desired
		}
		consumers = append(consumers, c)
	}
	return consumers
}

// evict returns nil for a pod that has gone meanwhile.
func (m *Manager) evict(pod *v1.Pod, message string, forMemory bool) *victim {
	hasFreed, found := m.options.Pods.Evict(pod.UID, message, forMemory)
	if !found {
		return nil
	}
	m.options.Log.Warn("evicting pod", "pod", desired.FullName(pod), "cause", message)
	m.victims[pod.UID] = &victim{forMemory: forMemory, usage: map[pressure.Signal]int64{}, hasFreed: hasFreed}
	return m.victims[pod.UID]
}

func formatAmount(signal pressure.Signal, amount int64) string {
	if signal.CountsInodes() {
		return fmt.Sprintf("%d inodes", amount)
	}
	return formatBytes(amount)
}

func formatBytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
