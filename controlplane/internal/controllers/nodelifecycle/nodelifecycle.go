// Package nodelifecycle notices nodes that have gone silent, keeps taints in line with conditions, and evicts pods.
//
// Every period is measured by this process's own clock, from when it saw something happen. No time in an object is trusted.
package nodelifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// Policy holds the flags' values.
type Policy struct {
	// GracePeriod is how long a node may be silent.
	GracePeriod time.Duration
	// EvictionTimeout is how long a pod without a toleration of its own stays on a node that is not ready.
	EvictionTimeout time.Duration
	// EvictionInterval is the least time between evictions from different nodes that are not ready.
	EvictionInterval time.Duration
	// Force removes the evicted pods that a silent node has not confirmed as stopped, unless their owner promises at most one.
	Force bool
}

// New subscribes to the state. The two controllers are apart so that no failing write of the first holds up an eviction.
func New(state *cache.State, policy Policy, clock func() time.Time) (health, eviction reconcile.Controller) {
	heartbeats := newMonitor(state, policy.GracePeriod, clock)
	return healthController{state, heartbeats}, &evictor{
		state:   state,
		policy:  policy,
		monitor: heartbeats,
		timers:  map[string]timers{},
		holding: map[string]bool{},
	}
}

func readiness(node *v1.Node) v1.ConditionStatus {
	return workload.NodeCondition(node, v1.NodeReady).Status
}

// watchNodes calls enqueue for a node that changes, and for one of concern whose pod does.
func watchNodes(state *cache.State, ofConcern func(*v1.Node) bool, enqueue func(cache.Key)) {
	state.Nodes.Subscribe(func(old, now *v1.Node) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	state.Pods.Subscribe(func(old, now *v1.Pod) {
		key := cache.Key{Name: cache.Either(old, now).Spec.NodeName}
		if node := state.Nodes.Get(key); node != nil && ofConcern(node) {
			enqueue(key)
		}
	})
}
