package explain

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan"
)

// ResizeFailure is the Failure of changing the limits of running containers.
func ResizeFailure(_ *Input, _ plan.Step, retry plan.Retry) *timeline.Wait {
	return until(stuck("the pod's resize has failed: "+retry.Err.Error(), ""), retry.At, nextTry)
}

func (in *Input) resizeWait() *timeline.Wait {
	switch failure := in.Desired.Resize; {
	case !failure.Failed():
		return nil
	case failure.Final:
		return stuck("the pod keeps its old resources, as "+failure.Message, "resize it to less")
	default:
		return stuck("the pod's resize waits for capacity, as "+failure.Message, "remove another pod, or resize this one to less")
	}
}

// PendingResizeReason is the kubelet's.
func PendingResizeReason(failure admission.Failure) string {
	if failure.Final {
		return v1.PodReasonInfeasible
	}
	return v1.PodReasonDeferred
}

// ResizeConditions are those that hold of PodResizePending and PodResizeInProgress.
func (in *Input) ResizeConditions() (conditions []v1.PodCondition) {
	if in.Plan.Ended {
		return nil
	}
	if failure := in.Desired.Resize; failure.Failed() {
		conditions = append(conditions, v1.PodCondition{Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: PendingResizeReason(failure), Message: failure.Message})
	}
	if len(in.ToResize()) > 0 {
		inProgress := v1.PodCondition{Type: v1.PodResizeInProgress, Status: v1.ConditionTrue}
		if err := in.Retries[plan.Step{Kind: plan.StepResize}].Err; err != nil {
			inProgress.Reason, inProgress.Message = v1.PodReasonError, err.Error()
		}
		conditions = append(conditions, inProgress)
	}
	return conditions
}
