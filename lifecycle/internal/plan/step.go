package plan

import (
	"strings"

	"berth/runtime"
)

// StepKind names a thing that a worker can do. The names appear in logs, metrics and timelines.
// All else about a kind is in its entry in steps.Describe.
type StepKind string

// The kinds.
const (
	StepImage         StepKind = "image"
	StepStartSlot     StepKind = "turn"
	StepSandbox       StepKind = "sandbox"
	StepNetwork       StepKind = "network"
	StepPorts         StepKind = "ports"
	StepMount         StepKind = "mount"
	StepCreate        StepKind = "create"
	StepStart         StepKind = "start"
	StepPostStart     StepKind = "postStart"
	StepStartup       StepKind = "startup"
	StepLiveness      StepKind = "liveness"
	StepReadiness     StepKind = "readiness"
	StepResize        StepKind = "resize"
	StepVolumes       StepKind = "volumes"
	StepResolver      StepKind = "resolver"
	StepReclaim       StepKind = "reclaim"
	StepDrain         StepKind = "drain"
	StepPreStop       StepKind = "preStop"
	StepSignal        StepKind = "signal"
	StepKill          StepKind = "kill"
	StepDiscard       StepKind = "discard"
	StepPrune         StepKind = "prune"
	StepRemoveSandbox StepKind = "removeSandbox"
	StepRemovePod     StepKind = "removePod"
)

// Step is a thing to do, for one run of a container or, without a container, for the pod.
type Step struct {
	Kind      StepKind
	Container string
	Attempt   int32
}

// StepFor is the step of a kind for an existing run.
func StepFor(kind StepKind, c *runtime.Container) Step {
	return Step{Kind: kind, Container: c.Labels.Name, Attempt: c.Labels.Attempt}
}

// String is for logs and Events.
func (s Step) String() string { return strings.TrimSpace(string(s.Kind) + " " + s.Container) }
