package lifecycle

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/lifecycle/internal/eviction"
	"berth/lifecycle/internal/plan"
)

func (m *Manager) newEvictionManager() *eviction.Manager {
	return eviction.NewManager(eviction.Options{
		Config:     m.node.Eviction,
		Pods:       evictablePods{inventories: m.inventories, workers: m.workers},
		Runtime:    m.node.Runtime,
		Images:     m.node.Collector,
		ImageNames: m.node.steps.Images.Names,
		Root:       m.node.Owner.Root,
		Layout:     m.node.Layout,
		Status:     m.node.Status,
		Log:        m.node.Log,
		Loops:      m.node.Loops,
	})
}

func (m *Manager) runEvictionManager(ctx context.Context, evictions *eviction.Manager, changed func(eviction.Pressure)) {
	select {
	case <-m.Connected():
		evictions.Run(ctx, changed)
	case <-ctx.Done():
	}
}

// evictablePods implements eviction.Pods, for the eviction manager's goroutine.
type evictablePods struct {
	inventories chan<- chan<- eviction.Inventory
	workers     *workers
}

func (p evictablePods) Inventory(ctx context.Context) (eviction.Inventory, bool) {
	answer := make(chan eviction.Inventory, 1)
	select {
	case p.inventories <- answer:
		return <-answer, true
	case <-ctx.Done():
		return eviction.Inventory{}, false
	}
}

func (p evictablePods) Evict(uid types.UID, message string, forMemory bool) (freed func() bool, found bool) {
	worker := p.workers.get(uid)
	if worker == nil {
		return nil, false
	}
	worker.evictions.Put(plan.Eviction{Message: message, ForMemory: forMemory})
	return worker.freed.Load, true
}

func (t *podTable) inventory(state desired.State) eviction.Inventory {
	var inventory eviction.Inventory
	inventory.IncompleteReason, inventory.Incomplete = state.UnknownSource()
	for uid, known := range t.known {
		pod, status := known.last.Pod, known.status
		inventory.Pods = append(inventory.Pods, eviction.Pod{
			UID:            uid,
			Static:         known.source != desired.SourceAPI,
			Desired:        pod,
			Observed:       status.observed,
			Evictable:      pod != nil && !desired.Ending(pod) && status.staying && !status.idle,
			ReleasesDisk:   status.releasesDisk,
			ReleasesMemory: status.releasesMemory,
		})
	}
	return inventory
}
