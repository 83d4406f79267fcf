// Package history is the record of a run under faults, and the checkers of Berth's promises over it.
// A checker is a pure function. All times are the test's own, which no fault shifts.
package history

import "time"

// History is all that a run has recorded. Each list is in the order of its events.
type History struct {
	// Processes are the workloads' own record.
	Processes []Process
	// These are the traffic's.
	Orders     []Order
	Operations []Operation
	Watches    []Watch
	Lookups    []Lookup
	Lines      []Line
	// Store is every revision of a pod or a ConfigMap, as etcd itself announced it.
	Store    []Change
	Faults   []Fault
	Rollouts []Rollout
	// End is when the record was taken.
	End time.Time
}

// Process is one life of a container's main process, of an init container or of a preStop hook.
type Process struct {
	Pod, Container string
	Role           Role
	PID            int
	// A time is zero until that has happened. Finished is when the process chose to end, which a killed one never does.
	Started, Signalled, Finished, Gone time.Time
}

// Role says what a process is for.
type Role string

// The roles, as the workload's first argument names them.
const (
	Main Role = "run"
	Init Role = "init"
	Hook Role = "preStop"
)

// Order is something that the traffic did to a pod, or tried to.
type Order struct {
	Kind         OrderKind
	Pod, Node    string
	Grace        time.Duration
	Call, Return time.Time
}

// OrderKind is what was ordered.
type OrderKind string

// Crash has a container exit by itself. Write and Unlink concern a static pod's manifest.
const (
	Delete OrderKind = "delete"
	Force  OrderKind = "force"
	Crash  OrderKind = "crash"
	Write  OrderKind = "write manifest"
	Unlink OrderKind = "remove manifest"
)

// Operation is a read or a compare-and-swap of one key through the API, with all that a linearizability checker needs.
type Operation struct {
	Client int
	Key    string
	Write  bool
	// Value was written or read, at Revision. A write was to replace the value Replaces, at the revision Basis. A missing key has "" and 0.
	Value, Replaces string
	Basis, Revision int64
	Call, Return    time.Time
	// Refused means that the API reported a conflict. With neither, the outcome is unknown.
	Acknowledged, Refused bool
}

// Watch is what one client saw of a resource after the revision From, over any number of resumed connections.
type Watch struct {
	Resource string
	From     int64
	Events   []Version
	// Expired means that the server told the client to list again.
	Expired bool
}

// Version names one revision of an object.
type Version struct {
	Key      string
	Revision int64
	Removed  bool
}

// The resources in the record.
const (
	Pods       = "pods"
	ConfigMaps = "configmaps"
)

// Change is one revision in the store.
type Change struct {
	Resource string
	Version
	// Seen is no earlier than the write.
	Seen time.Time
	// Value is a ConfigMap's. A removed pod has its last state.
	Value string
	Pod   Pod
}

// Pod is what the checkers need of one.
type Pod struct {
	Node, App            string
	Ready, Ended, Mirror bool
	// Evicted means that the control plane holds its node to be unfit, and Lost to be silent.
	Evicted, Lost bool
	// Deleted is when the deletion was asked for, rounded down to a second, and Grace its period.
	Deleted time.Time
	Grace   time.Duration
	// FullGrace is the period in the spec.
	FullGrace time.Duration
}

// Rollout is a Deployment with its bounds, from before its creation until before its deletion, if that has come.
type Rollout struct {
	App                                string
	Replicas, MaxSurge, MaxUnavailable int
	From, Until                        time.Time
}

// Fault lasts from before its injection until after its repair.
type Fault struct {
	Kind, Detail string
	// Node is empty for the control plane and etcd. Pod is set if only that one is hit.
	Node, Pod string
	Effects   Effect
	From, To  time.Time
}

// Effect is what a fault excuses.
type Effect uint

const (
	// Deafens keeps the agent from learning of a deletion.
	Deafens Effect = 1 << iota
	// Stalls means that the agent or the runtime is not up.
	Stalls
	// RestartsAgent has the agent read its state again.
	RestartsAgent
	// SpoilsState means that what the agent stored meanwhile cannot be relied on after a restart.
	SpoilsState
	// Destroys kills a pod's container.
	Destroys
	// KillsRuntime makes the runtime lose track of any process that it was starting. KillsDocker comes on top on such a node.
	KillsRuntime
	KillsDocker
	// KillsHelper lasts until another helper runs.
	KillsHelper
	// FillsDisk hits the one with the containers' logs.
	FillsDisk
)
