package explain

import (
	"errors"
	"strings"

	"berth/internal/agent/network/podnet"
	"berth/lifecycle/internal/plan"
	"berth/status"
)

// UnsupportedMessage is that of a pod which asks for what this node cannot give.
func UnsupportedMessage(refusals []string) string { return strings.Join(refusals, "; ") }

// StatusReason is pure. It gives the reason and message of the pod's status, so it does not read Input.Pod.
func (in *Input) StatusReason() (reason, message string) {
	volumesErr := in.Retries[plan.Step{Kind: plan.StepVolumes}].Err
	networkProblem, hasNetworkProblem := in.NetworkProblem()
	runtimeWait := in.runtimeWait()
	switch {
	case runtimeWait != nil:
		return status.ReasonRuntimeUnavailable, runtimeWait.What
	case in.Terminating():
		return status.ReasonTerminating, in.terminationProgress()
	case in.Record.Failed():
		return in.Record.Failure.Reason, in.Record.Failure.Message
	case in.Desired.Goal.Keeps():
		return status.ReasonKept, "no source lists this pod, but it is kept because " + in.Desired.KeepReason
	case len(in.Unsupported) > 0:
		return in.UnsupportedReason, UnsupportedMessage(in.Unsupported)
	case in.Missing != nil:
		if problem, portHeld := errors.AsType[podnet.Problem](in.Missing); portHeld {
			return problem.Reason, problem.Message
		}
		return plan.ReasonConfigError, in.Missing.Error()
	case volumesErr != nil:
		return "VolumeNotUpdated", volumesErr.Error()
	case hasNetworkProblem:
		return networkProblem.Reason, networkProblem.Message
	case in.Desired.Goal.NotAdmitted() && !in.Plan.Ended:
		return in.Desired.Admission.Reason, in.Desired.Admission.Message
	}
	return "", ""
}
