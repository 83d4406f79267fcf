package lifecycle

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/host/pressure"
	"berth/internal/api/podspec"
)

// Eviction configures how the node protects itself.
type Eviction struct {
	Thresholds pressure.Thresholds
	// Interval is how often memory and disks are measured. Free space sends no event.
	Interval time.Duration
	// Transition is how long a pressure condition outlasts its cause, and how long an evicted pod stays down.
	Transition time.Duration
}

const (
	// guardPatience allows for measuring large volumes, which has no deadline.
	guardPatience = 30 * time.Minute
	// sourceTimeout is how long evictions for a disk wait for the sources, without which no image is collected first.
	sourceTimeout = time.Minute
)

// guard watches the node's memory and disks. It has a goroutine of its own.
type guard struct {
	*shared
	crew     *crew
	began    time.Time
	imageDir string
	// oneDisk means that the root folder and the images share a file system.
	oneDisk bool
	// shortages are the last of each condition, and seen is when they were last measured.
	shortages map[v1.NodeConditionType]string
	seen      map[v1.NodeConditionType]time.Time
	baselines map[pressure.Signal]pressure.Baseline
	victims   map[types.UID]*victim
	// futile has the shortages that no eviction would end, and unsynced what last kept images from being collected. Each is logged once.
	futile   map[pressure.Signal]futility
	unsynced string
}

func newGuard(node *shared, workers *crew) *guard {
	return &guard{
		shared: node, crew: workers, began: time.Now(),
		shortages: map[v1.NodeConditionType]string{}, seen: map[v1.NodeConditionType]time.Time{},
		baselines: map[pressure.Signal]pressure.Baseline{}, victims: map[types.UID]*victim{}, futile: map[pressure.Signal]futility{},
	}
}

func (g *guard) run(ctx context.Context, connected <-chan struct{}, ask func(context.Context) *inventory, report func(room)) {
	select {
	case <-connected:
	case <-ctx.Done():
		return
	}
	g.loadBaselines()
	loop := g.Loops.Add("eviction", guardPatience)
	defer loop.Leave()
	for last := g.room(); ; {
		round, cancel := context.WithTimeout(ctx, callTimeout)
		g.findImageDir(round)
		pods := ask(round)
		if pods != nil {
			g.collectImages(round, *pods)
		}
		now := g.note(g.measureShortages())
		if now.memoryPressure != last.memoryPressure || now.diskPressure != last.diskPressure {
			g.Log.Warn("the node's pressure has changed", "memory", now.memoryPressure, "disk", now.diskPressure)
			last = now
			report(now)
		}
		if pods != nil {
			g.protect(round, *pods)
		}
		cancel()
		if loop.Wait(ctx, nil, g.Eviction.Interval) != nil {
			return
		}
	}
}

// findImageDir leaves it unknown after a failure, and the next round asks again.
func (g *guard) findImageDir(ctx context.Context) {
	if g.imageDir != "" {
		return
	}
	dir, err := g.Runtime.ImageDir(ctx)
	if err == nil {
		g.oneDisk, err = pressure.SameFileSystem(g.Owner.Root, dir)
	}
	if err != nil {
		g.Log.Debug("cannot find the images' disk", "error", err)
		return
	}
	g.imageDir = dir
}

func (g *guard) measureLevels() map[pressure.Signal]pressure.Level {
	levels, err := pressure.Measure(g.Owner.Root, g.imageDir)
	if err != nil {
		g.Log.Debug("cannot measure all of the node", "error", err)
	}
	return levels
}

func (g *guard) measureShortages() []pressure.Shortage {
	return g.Eviction.Thresholds.Shortages(g.measureLevels())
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
func (g *guard) collectImages(ctx context.Context, pods inventory) {
	short := func() bool {
		return slices.ContainsFunc(g.measureShortages(), func(s pressure.Shortage) bool { return g.holdsImages(s.Signal) })
	}
	if g.imageDir == "" || !g.Collector.NeedsImageCollection(g.imageDir, short) {
		return
	}
	if pods.unsynced != "" && pods.unsynced != g.unsynced {
		g.Log.Warn("no image is collected, as a pod may need it", "cause", pods.unsynced)
	}
	g.unsynced = pods.unsynced
	if pods.unsynced != "" {
		return
	}
	wanted := sets.New[string]()
	for _, p := range pods.pods {
		if p.pod == nil {
			continue
		}
		for container := range podspec.Containers(&p.pod.Spec) {
			wanted.Insert(g.finder.Names(container.Image)...)
		}
	}
	g.Collector.CollectImages(ctx, g.imageDir, short, wanted.Has)
}

// holdsImages reports whether a signal is of the disk with the images and the containers' layers.
func (g *guard) holdsImages(signal pressure.Signal) bool {
	return signal == pressure.ImageBytes || signal == pressure.ImageInodes || g.oneDisk && signal != pressure.Memory
}

// holdsFolders reports whether a signal is of the disk with the pods' folders.
func (g *guard) holdsFolders(signal pressure.Signal) bool {
	return signal == pressure.NodeBytes || signal == pressure.NodeInodes || g.oneDisk && signal != pressure.Memory
}
