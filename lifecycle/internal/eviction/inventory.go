package eviction

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods is the pod manager, as eviction uses it.
type Pods interface {
	// Inventory waits until the node's pods are known. It reports false if ctx ends first.
	Inventory(ctx context.Context) (inventory Inventory, known bool)
	// Evict asks a pod to stop, and reports false if it has gone. freed tells whether it has let go of all that it held.
	Evict(uid types.UID, message string, forMemory bool) (freed func() bool, found bool)
}

// Inventory is the node's pods. It comes from their desired state and their workers, and never from their status.
type Inventory struct {
	Pods []Pod
	// Incomplete means that the pods of some source are unknown.
	Incomplete       bool
	IncompleteReason string
}

// Pod is one pod of an Inventory.
type Pod struct {
	UID    types.UID
	Static bool
	// Desired is nil for a pod that this run of the agent has not had from a source.
	Desired *v1.Pod
	// Observed means that its worker has looked at it.
	Observed bool
	// Evictable means that the pod runs and is meant to, and that Desired tells its priority and requests.
	Evictable bool
	// ReleasesDisk means that its files are about to go, and ReleasesMemory that it is stopping to give back its memory.
	ReleasesDisk, ReleasesMemory bool
}
