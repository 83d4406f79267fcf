package plan

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/lifecycle/internal/admission"
	"berth/runtime"
)

// Goal is what is to become of a pod.
type Goal int

const (
	// GoalHold keeps a pod as it is: no source lists it, but a source that is not synced might.
	GoalHold Goal = iota
	// GoalRun is for a pod that a source lists and the node has admitted.
	GoalRun
	// GoalAwaitAdmission is for a pod that does not fit on the node now.
	GoalAwaitAdmission
	// GoalReject fails a pod that does not fit, for good.
	GoalReject
	// GoalRunUntilReplaced looks after a static pod that has been edited, until its new version can start.
	GoalRunUntilReplaced
	// GoalDelete removes a pod that the API server lists as deleted, and whose exit codes it waits for.
	GoalDelete
	// GoalRemove removes a pod that no source lists.
	GoalRemove
)

// Keeps reports whether the pod stays although no source lists it.
func (g Goal) Keeps() bool { return g == GoalHold || g == GoalRunUntilReplaced }

// Removes reports whether the pod is to leave the node.
func (g Goal) Removes() bool { return g == GoalDelete || g == GoalRemove }

// NotAdmitted reports whether the pod has failed admission.
func (g Goal) NotAdmitted() bool { return g == GoalAwaitAdmission || g == GoalReject }

// Desired is the desired state of one pod.
type Desired struct {
	Goal Goal
	// Pod is nil with GoalHold and GoalRemove, and with GoalRunUntilReplaced if the spec is lost.
	Pod    *v1.Pod
	Config *desired.Config
	// KeepReason tells users why, if the goal Keeps the pod.
	KeepReason string
	// Admission is the failure, if the goal is NotAdmitted.
	Admission admission.Failure
	// Resize is why the node cannot give the pod the resources that its spec now asks for, or zero. Pod then has those that it holds.
	Resize admission.Failure
	// Devices are those that admission has given the pod.
	Devices     runtime.DeviceNames
	Predecessor Predecessor
	Deletion    Deletion
}

// PredecessorState is how far the earlier pods of a name are from being gone. Of several, the highest counts.
type PredecessorState int

// The states, in order.
const (
	NoPredecessor PredecessorState = iota
	PredecessorStopping
	PredecessorHeld
)

// Predecessor stands for the earlier pods of the same name, which must be gone before this one starts.
type Predecessor struct {
	State PredecessorState
	// HoldReason tells users why, in the state PredecessorHeld.
	HoldReason string
	// HostNetwork means that one of them is on the node's network, where it may itself hold this pod's ports.
	HostNetwork bool
}

// Exists reports whether the pod must wait.
func (p Predecessor) Exists() bool { return p.State != NoPredecessor }

// Merge gives the same result in any order, so that the desired state does not flap.
func (p Predecessor) Merge(other Predecessor) Predecessor {
	return Predecessor{
		State:       max(p.State, other.State),
		HoldReason:  max(p.HoldReason, other.HoldReason),
		HostNetwork: p.HostNetwork || other.HostNetwork,
	}
}

// Message says what the pod waits for.
func (p Predecessor) Message() string {
	switch p.State {
	case PredecessorStopping:
		return "waiting for the previous pod of this name to stop"
	case PredecessorHeld:
		return "waiting for the previous pod of this name, which is kept because " + p.HoldReason
	}
	return ""
}
