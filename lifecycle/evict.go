package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/cgroup"
	"berth/internal/desired"
	"berth/internal/podspec"
	"berth/internal/pressure"
	"berth/runtime"
)

// Eviction configures how the node protects itself.
type Eviction struct {
	Thresholds pressure.Thresholds
	// Interval is how often memory and disks are measured. Free space sends no event.
	Interval time.Duration
	// Transition is how long a pressure condition outlasts its cause, and how long an evicted pod stays down.
	Transition time.Duration
}

// guardPatience allows for measuring large volumes, which has no deadline.
const guardPatience = 30 * time.Minute

// guard watches the node's memory and disks. It has a goroutine of its own.
type guard struct {
	*shared
	crew     *crew
	imageDir string
	// shortages are the last of each condition, and seen is when they were last measured.
	shortages map[v1.NodeConditionType]string
	seen      map[v1.NodeConditionType]time.Time
	// victim is the pod whose eviction is under way. Its resources must be free before the next is judged.
	victim *worker
}

func newGuard(node *shared, workers *crew) *guard {
	return &guard{shared: node, crew: workers, shortages: map[v1.NodeConditionType]string{}, seen: map[v1.NodeConditionType]time.Time{}}
}

func (g *guard) run(ctx context.Context, connected <-chan struct{}, report func(room)) {
	select {
	case <-connected:
	case <-ctx.Done():
		return
	}
	loop := g.Loops.Add("eviction", guardPatience)
	defer loop.Leave()
	for last := g.room(); ; {
		round, cancel := context.WithTimeout(ctx, callTimeout)
		// Asked before measuring, so that the measurement shows what the last eviction freed.
		if !g.victimPending() {
			g.victim = nil
		}
		shortages := g.measure(round)
		if g.collectImages(round, shortages) {
			shortages = g.measure(round)
		}
		if now := g.note(shortages); now.memoryPressure != last.memoryPressure || now.diskPressure != last.diskPressure {
			g.Log.Warn("the node's pressure has changed", "memory", now.memoryPressure, "disk", now.diskPressure)
			last = now
			report(now)
		}
		if g.enforceLimits(round); g.victim == nil && len(shortages) > 0 {
			g.evictFor(round, shortages[0])
		}
		cancel()
		if loop.Wait(ctx, nil, g.Eviction.Interval) != nil {
			return
		}
	}
}

func (g *guard) measure(ctx context.Context) []pressure.Shortage {
	if g.imageDir == "" && ctx.Err() == nil {
		// The next round asks again.
		g.imageDir, _ = g.Runtime.ImageDir(ctx)
	}
	return g.measureLocally()
}

func (g *guard) measureLocally() []pressure.Shortage {
	levels, err := pressure.Measure(g.Owner.Root, g.imageDir)
	if err != nil {
		g.Log.Debug("cannot measure all of the node", "error", err)
	}
	return g.Eviction.Thresholds.Shortages(levels)
}

// note updates the conditions, and returns the room that they leave.
func (g *guard) note(shortages []pressure.Shortage) room {
	now := time.Now()
	for _, shortage := range slices.Backward(shortages) {
		condition := shortage.Signal.Condition()
		g.shortages[condition], g.seen[condition] = shortage.String(), now
	}
	for _, condition := range []v1.NodeConditionType{v1.NodeMemoryPressure, v1.NodeDiskPressure} {
		if now.Sub(g.seen[condition]) > g.Eviction.Transition {
			delete(g.shortages, condition)
		}
		g.Status.SetPressure(condition, g.shortages[condition])
	}
	return g.room()
}

func (g *guard) room() room {
	return room{allocatable: g.Allocatable, memoryPressure: g.shortages[v1.NodeMemoryPressure], diskPressure: g.shortages[v1.NodeDiskPressure]}
}

// collectImages goes before any eviction, as an unused image is the cheaper loss.
func (g *guard) collectImages(ctx context.Context, shortages []pressure.Shortage) (freed bool) {
	if g.imageDir == "" {
		return false
	}
	urgent := slices.ContainsFunc(shortages, func(s pressure.Shortage) bool { return s.Signal != pressure.Memory })
	return g.Collector.CollectImages(ctx, g.imageDir, urgent, func(reference string) bool {
		for _, pod := range g.Status.Pods() {
			for container := range podspec.Containers(&pod.Spec) {
				if slices.Contains(g.finder.Names(container.Image), reference) {
					return true
				}
			}
		}
		return false
	})
}

// active lists the pods that have started and are not on their way out.
func (g *guard) active() []*v1.Pod {
	return slices.DeleteFunc(g.Status.Pods(), func(pod *v1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Reason == reasonEvicted || desired.Terminal(pod.Status.Phase) ||
			!slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c v1.ContainerStatus) bool { return c.ContainerID != "" })
	})
}

// victimPending reports whether the last eviction has yet to free what its pod held.
func (g *guard) victimPending() bool {
	// A pod that has come back has the same UID and another worker.
	return g.victim != nil && g.crew.of(g.victim.uid) == g.victim && !g.victim.freed.Load()
}

func (g *guard) evict(pod *v1.Pod, why string) {
	g.Log.Warn("evicting pod", "pod", fullName(pod), "cause", why)
	if w := g.crew.of(pod.UID); w != nil {
		g.victim = w
		w.evictions.Put(why)
	}
}

func (g *guard) evictFor(ctx context.Context, shortage pressure.Shortage) {
	var consumers []pressure.Consumer
	for _, pod := range g.active() {
		consumer := pressure.Consumer{Pod: pod}
		switch shortage.Signal {
		case pressure.Memory:
			consumer.Usage = g.memoryUsage(ctx, pod.UID)
		case pressure.NodeBytes, pressure.ImageBytes:
			consumer.Usage = g.diskUsage(ctx, pod).total()
		}
		consumers = append(consumers, consumer)
	}
	if victim, found := pressure.Victim(shortage.Signal, consumers); found {
		g.evict(victim.Pod, fmt.Sprintf("the node's %s, and the pod used %s", shortage, bytesText(victim.Usage)))
	}
}

// containers gives none for a pod that cannot be inspected, which then counts as using nothing.
func (g *guard) containers(ctx context.Context, uid types.UID) []runtime.Container {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	observed, _ := g.Runtime.Inspect(ctx, uid)
	return observed.Containers
}

func (g *guard) memoryUsage(ctx context.Context, uid types.UID) (bytes int64) {
	for _, c := range g.containers(ctx, uid) {
		if usage, err := cgroup.UsageOf(c.PID); err == nil {
			bytes += usage.Memory
		}
	}
	return bytes
}
