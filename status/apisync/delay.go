package apisync

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
)

// Most starts and stops are over in less time than it takes to report their steps. A status that only
// tells of such a step waits for the next one to replace it.
const (
	startingDelay = time.Second
	// stoppingDelay is short, as Services wait for that status.
	stoppingDelay = 20 * time.Millisecond
)

// delayFor is pure. It is zero for a status that anyone may act on.
func delayFor(remote *v1.Pod, next v1.PodStatus) time.Duration {
	switch {
	case desired.Terminal(next.Phase):
	case remote.DeletionTimestamp != nil:
		return stoppingDelay
	case onlyStarting(remote.Status) && onlyStarting(next):
		return startingDelay
	}
	return 0
}

func onlyStarting(podStatus v1.PodStatus) bool {
	return podStatus.Phase == v1.PodPending && podStatus.Reason == "" &&
		!slices.ContainsFunc(slices.Concat(podStatus.InitContainerStatuses, podStatus.ContainerStatuses), func(c v1.ContainerStatus) bool {
			return c.State.Waiting == nil || c.State.Waiting.Reason != "ContainerCreating" && c.State.Waiting.Reason != "PodInitializing"
		})
}

// delays holds since when each pod's status has been waiting.
type delays struct {
	mu    sync.Mutex
	since map[types.NamespacedName]time.Time
}

// left counts from the first status that waited, so a stream of them is written once in each period.
func (d *delays) left(name types.NamespacedName, delay time.Duration, now time.Time) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.since == nil {
		d.since = map[types.NamespacedName]time.Time{}
	}
	if d.since[name].IsZero() {
		d.since[name] = now
	}
	return delay - now.Sub(d.since[name])
}

func (d *delays) end(name types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.since, name)
}
