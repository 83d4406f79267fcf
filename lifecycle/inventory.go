package lifecycle

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
)

// inventory is the Manager's account of the node's pods, on which eviction and image collection decide.
type inventory struct {
	pods []inventoryPod
	// unsynced says which source's pods are unknown, or is "".
	unsynced string
}

type inventoryPod struct {
	uid    types.UID
	static bool
	// pod is the desired version. It is nil for one that this run of the agent has not had from a source.
	pod *v1.Pod
	news
}

// evictable reports whether the pod runs and is meant to. Without its spec, its priority and requests are unknown.
func (p inventoryPod) evictable() bool {
	return p.pod != nil && !leaving(p.pod) && p.staying && !p.idle
}

// inventoryRequests is nil while nothing may be decided, which makes the guard wait.
func (m *Manager) inventoryRequests(state *desired.State, halting bool) <-chan chan<- *inventory {
	if state == nil || !m.surveyed || halting {
		return nil
	}
	return m.inventories
}

func (m *Manager) takeInventory(state desired.State) *inventory {
	taken := &inventory{unsynced: state.Unsynced()}
	for uid, known := range m.known {
		taken.pods = append(taken.pods, inventoryPod{uid: uid, static: known.source != desired.SourceAPI, pod: known.pod, news: known.news})
	}
	return taken
}

// askInventory is for other goroutines than the Manager's. It returns nil if ctx ends first.
func (m *Manager) askInventory(ctx context.Context) *inventory {
	answer := make(chan *inventory, 1)
	select {
	case m.inventories <- answer:
		return <-answer
	case <-ctx.Done():
		return nil
	}
}
