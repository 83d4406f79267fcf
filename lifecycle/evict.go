package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/pressure"
)

// eviction is the request to a worker. Its zero value is none.
type eviction struct {
	message string
	// forMemory is false for a disk, and for a storage limit.
	forMemory bool
}

// victim is a pod that the guard has evicted, until the node's measurements are sure to show that.
type victim struct {
	worker    *worker
	forMemory bool
	// usage is what it held of each signal when it was last measured.
	usage map[pressure.Signal]int64
	// freed means that it has let go of all. A runtime may take a moment more, so it still counts for one round.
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

// protect makes the evictions of one round.
func (g *guard) protect(ctx context.Context, pods inventory) {
	g.reviewVictims()
	usage, levels := newMeter(g), g.measureLevels()
	mayEvictForDisks := pods.unsynced == "" || time.Since(g.began) > sourceTimeout
	for _, signal := range g.Eviction.Thresholds.Signals() {
		shortage, short := g.Eviction.Thresholds.Shortage(signal, levels[signal])
		switch {
		case !short:
			delete(g.futile, signal)
			g.updateBaseline(ctx, signal, levels[signal], pods, usage)
		case signal == pressure.Memory || mayEvictForDisks && !g.futile[signal].holds(shortage):
			g.relieve(ctx, signal, pods, usage)
		}
	}
	g.enforceLimits(ctx, pods, usage)
}

func (g *guard) reviewVictims() {
	for uid, v := range g.victims {
		if v.freed {
			delete(g.victims, uid)
			continue
		}
		// A pod that has come back has the same UID and another worker.
		v.freed = g.crew.of(uid) != v.worker || v.worker.freed.Load()
	}
}

// relieve evicts one pod if that helps to end a shortage.
func (g *guard) relieve(ctx context.Context, signal pressure.Signal, pods inventory, usage *meter) {
	consumers := g.consumers(ctx, signal, pods.pods, usage)
	// Read after the pods, so that one which has just gone does not leave a shortage with nobody to account for it.
	shortage, short := g.Eviction.Thresholds.Shortage(signal, g.measureLevels()[signal])
	if !short {
		return
	}
	chosen, outcome := pressure.Victim(shortage, g.baselines[signal], consumers)
	switch {
	case outcome == pressure.Evict:
		delete(g.futile, signal)
		message := fmt.Sprintf("the node's %s, and the pod used %s", shortage, amountText(signal, chosen.Usage))
		if v := g.evict(chosen.Pod, eviction{message: message, forMemory: signal == pressure.Memory}); v != nil {
			v.usage[signal] = chosen.Usage
		}
	case outcome == pressure.Futile && !slices.ContainsFunc(pods.pods, func(p inventoryPod) bool { return !p.observed }):
		if _, logged := g.futile[signal]; !logged {
			g.Log.Warn("no pod is evicted, as those that may be have not caused the shortage or would not end it", "shortage", shortage.String())
		}
		g.futile[signal] = futility{available: shortage.Level.Available, until: time.Now().Add(futileRounds * g.Eviction.Interval)}
		if signal != pressure.Memory && !g.baselines[signal].Short && !usage.incomplete {
			g.renewBaseline(shortage, consumers)
		}
	}
}

// consumers takes a pod that stops for the sake of a disk as no relief for memory, which cannot wait for its grace period.
func (g *guard) consumers(ctx context.Context, signal pressure.Signal, pods []inventoryPod, usage *meter) []pressure.Consumer {
	var consumers []pressure.Consumer
	for _, p := range pods {
		c := pressure.Consumer{UID: p.uid, Static: p.static, Usage: usage.of(ctx, signal, p.uid), Releasing: p.releasesDisk}
		if signal == pressure.Memory {
			c.Releasing = p.releasesMemory
		}
		v := g.victims[p.uid]
		switch {
		case v != nil && v.forMemory == (signal == pressure.Memory):
			v.usage[signal] = max(v.usage[signal], c.Usage)
			c.Releasing, c.Usage = true, v.usage[signal]
		case v == nil && p.evictable():
			c.Pod = p.pod
		}
		consumers = append(consumers, c)
	}
	return consumers
}

// evict returns nil for a pod that has gone meanwhile.
func (g *guard) evict(pod *v1.Pod, request eviction) *victim {
	w := g.crew.of(pod.UID)
	if w == nil {
		return nil
	}
	g.Log.Warn("evicting pod", "pod", fullName(pod), "cause", request.message)
	w.evictions.Put(request)
	g.victims[pod.UID] = &victim{worker: w, forMemory: request.forMemory, usage: map[pressure.Signal]int64{}}
	return g.victims[pod.UID]
}

func amountText(signal pressure.Signal, amount int64) string {
	if signal.CountsInodes() {
		return fmt.Sprintf("%d inodes", amount)
	}
	return bytesText(amount)
}

func bytesText(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
