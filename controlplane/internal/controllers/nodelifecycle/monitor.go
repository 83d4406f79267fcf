package nodelifecycle

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// monitor knows when each node was last heard from, and whether the fault may be the control plane's own.
type monitor struct {
	grace time.Duration
	clock func() time.Time
	// release is called for each node that was held, when its evictions may no longer be.
	release func(cache.Key)

	mu sync.Mutex
	// heard begins with when a node was first seen, so after a start each has a whole grace period.
	heard map[string]time.Time
	// newest is the last heartbeat of any node.
	newest time.Time
	ready  int
	// anyReadySince is when the control plane started, or the last time without a ready node ended.
	anyReadySince time.Time
	held          map[string]bool
}

func newMonitor(state *cache.State, grace time.Duration, clock func() time.Time) *monitor {
	m := &monitor{grace: grace, clock: clock, heard: map[string]time.Time{}, held: map[string]bool{}}
	state.Nodes.Subscribe(m.nodeChanged)
	state.Leases.Subscribe(m.leaseChanged)
	return m
}

func (m *monitor) leaseChanged(old, now *coordinationv1.Lease) {
	if now == nil || now.Namespace != v1.NamespaceNodeLease || old != nil && old.Spec.RenewTime.Equal(now.Spec.RenewTime) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.heard[now.Name]; known {
		m.recordHeartbeat(now.Name)
	}
}

func (m *monitor) nodeChanged(old, now *v1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now != nil && readiness(now) == v1.ConditionTrue {
		m.ready++
		if m.ready == 1 {
			m.anyReadySince = m.clock()
		}
	}
	if old != nil && readiness(old) == v1.ConditionTrue {
		m.ready--
	}
	switch {
	case now == nil:
		delete(m.heard, old.Name)
		delete(m.held, old.Name)
	case old == nil:
		m.heard[now.Name] = m.clock()
	case reported(workload.NodeCondition(old, v1.NodeReady), workload.NodeCondition(now, v1.NodeReady)):
		m.recordHeartbeat(now.Name)
	}
}

// reported tells a node's own report from the control plane's, which sets Unknown.
func reported(old, now v1.NodeCondition) bool {
	return now.Status != v1.ConditionUnknown && (now.Status != old.Status || !now.LastHeartbeatTime.Equal(&old.LastHeartbeatTime))
}

func (m *monitor) recordHeartbeat(node string) {
	m.newest = m.clock()
	m.heard[node] = m.newest
	if m.ready > 0 {
		for name := range m.held {
			m.release(cache.Key{Name: name})
		}
		clear(m.held)
	}
}

// silentFrom is when a node counts as silent, unless it is heard from before.
func (m *monitor) silentFrom(node string) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	heard, known := m.heard[node]
	if !known {
		// The table shows a node a moment before its subscribers hear of it.
		heard = m.clock()
	}
	return heard.Add(m.grace)
}

// mayEvict says whether pods may be evicted from a node for not being ready, and from when their time there counts.
// A node that is refused is queued again by a later heartbeat.
func (m *monitor) mayEvict(node *v1.Node) (since time.Time, cleared bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Nodes that are cut off together are found silent some seconds apart. So another must have been heard well after this one.
	witnessed := readiness(node) != v1.ConditionUnknown || m.newest.Sub(m.heard[node.Name]) > m.grace/2
	if m.ready == 0 || !witnessed {
		m.held[node.Name] = true
		return time.Time{}, false
	}
	return m.anyReadySince, true
}
