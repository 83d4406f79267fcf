package plan

import (
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/runtime"
)

// State is all that a decision depends on.
type State struct {
	Desired Desired
	// ShuttingDown stops the containers and starts none, but leaves the pod to come back.
	ShuttingDown bool
	// StopBy is the latest deadline that the shutdown allows a container, or zero.
	StopBy time.Time
	// Unsupported lists why the pod can never start on this node.
	Unsupported []string
	// UnsupportedReason is that for the pod's status.
	UnsupportedReason string
	Requests          Requests
	Observation
	Progress
	Record Record

	// ClusterNetwork is what the pod lacks from the cluster's network.
	ClusterNetwork Blocker
	// DrainLimit is how long the pod's Services may hold up its stop.
	DrainLimit time.Duration
	// BackOff paces the restarts of a container.
	BackOff backoff.Policy
	// EvictionPause is how long an evicted static pod stays down.
	EvictionPause time.Duration
	// StartTime is when the node took the pod on.
	StartTime time.Time
	Now       time.Time
}

// Requests are those that have come in since the last decision.
type Requests struct {
	Restart bool
	// Eviction is nil if there is none.
	Eviction *Eviction
	// VolumeLost is nil unless the folder of a volume is missing.
	VolumeLost *VolumeLost
}

// VolumeLost is the request to stop containers that would go on writing to nowhere.
type VolumeLost struct{ Message string }

// Eviction is the request to evict a pod.
type Eviction struct {
	Message string
	// ForMemory is false for a disk, and for a storage limit.
	ForMemory bool
}

// Observation is what the runtime and the network hold of a pod.
type Observation struct {
	Observed runtime.Pod
	// Attachment is nil for a pod that is not on the network.
	Attachment *podnet.Attachment
	// HasGarbage means that StepPrune has work to do.
	HasGarbage bool
}

// Progress is what this run of the agent knows from its own steps.
type Progress struct {
	// Images are those found or pulled for each container's next run, and Pulls say how each pull under way is going.
	Images map[string]runtime.Image
	Pulls  map[string]string
	// Retries has an entry for each step that must wait before it runs again.
	Retries map[Step]Retry
	// NeedsStartSlot holds until the pod may make its first sandbox.
	NeedsStartSlot bool
	// NeedsMount means that the volumes which outlive the pod must be mounted, or looked at, before the next container is created.
	NeedsMount bool
	// VolumesStale means that the projected volumes lag behind the desired state.
	VolumesStale bool
	// ResolverStale means that the node's resolver file may have changed since the pod's was written.
	ResolverStale bool
	// PortsUnchecked marks a pod with host ports that this run of the agent has neither opened nor checked.
	PortsUnchecked bool
}

// Retry is a step's last failure, and when to try again.
type Retry struct {
	// Err is nil for a step that has succeeded and is repeated after a pause.
	Err error
	// Reason is the one that the step's container waits with.
	Reason   string
	Failures int
	At       time.Time
}

// Queued reports whether the node has yet to take the pod on.
func (s *State) Queued() bool {
	return len(s.Observed.Containers) == 0 && (s.Desired.Predecessor.Exists() || s.Desired.Goal.NotAdmitted() || len(s.Unsupported) > 0)
}

// Terminating reports whether the pod's removal has begun.
func (s *State) Terminating() bool { return !s.Record.Terminating.IsZero() }

// RunOf returns the run that a step is for.
func (s *State) RunOf(step Step) (run runtime.Container, found bool) {
	for i := range s.Observed.Containers {
		if c := &s.Observed.Containers[i]; StepFor(step.Kind, c) == step {
			return *c, true
		}
	}
	return runtime.Container{}, false
}

// NetworkProblem is what keeps the pod from joining the network, or else what is wrong there.
func (s *State) NetworkProblem() (problem podnet.Problem, found bool) {
	if s.Attachment == nil {
		return errors.AsType[podnet.Problem](s.Retries[Step{Kind: StepNetwork}].Err)
	}
	return s.Attachment.Problem, s.Attachment.Problem != podnet.Problem{}
}

// Running reports whether a container exists and runs.
func Running(c *runtime.Container) bool { return c != nil && c.State == runtime.Running }

// ImageOf is the image that a pod names for a container. It is "" for a nil pod, and for a container that the pod lacks.
func ImageOf(pod *v1.Pod, container string) string {
	if pod == nil {
		return ""
	}
	if spec := podspec.Container(&pod.Spec, container); spec != nil {
		return spec.Image
	}
	return ""
}
