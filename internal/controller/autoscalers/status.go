package autoscalers

import (
	"slices"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The reasons for which ScalingActive can be false while nothing is wrong.
const (
	ReasonDisabled = "ScalingDisabled"
	// ReasonAwaitingMetrics is Berth's own. Kubernetes reports a failure until the first pod has been measured.
	ReasonAwaitingMetrics = "AwaitingMetrics"
)

// ReasonNodeSilent is for a node that has not answered, which may pass without anyone's help.
const ReasonNodeSilent = "FailedGetNodeMetrics"

// Condition returns the zero value for one that the autoscaler lacks.
func Condition(autoscaler *v2.HorizontalPodAutoscaler, kind v2.HorizontalPodAutoscalerConditionType) v2.HorizontalPodAutoscalerCondition {
	conditions := autoscaler.Status.Conditions
	if i := slices.IndexFunc(conditions, func(c v2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind }); i >= 0 {
		return conditions[i]
	}
	return v2.HorizontalPodAutoscalerCondition{}
}

// Problem finds the condition that says why an autoscaler cannot do its work.
func Problem(autoscaler *v2.HorizontalPodAutoscaler) (_ v2.HorizontalPodAutoscalerCondition, found bool) {
	for _, kind := range []v2.HorizontalPodAutoscalerConditionType{v2.AbleToScale, v2.ScalingActive} {
		if c := Condition(autoscaler, kind); c.Status == v1.ConditionFalse && c.Reason != ReasonDisabled && c.Reason != ReasonAwaitingMetrics {
			return c, true
		}
	}
	return v2.HorizontalPodAutoscalerCondition{}, false
}

// status is the next one of an autoscaler, while it is being made.
type status struct {
	v2.HorizontalPodAutoscalerStatus
	stored *v2.HorizontalPodAutoscaler
	now    time.Time
}

// newStatus has no conditions, so that none outlasts its cause.
func newStatus(autoscaler *v2.HorizontalPodAutoscaler, now time.Time) *status {
	next := &status{HorizontalPodAutoscalerStatus: autoscaler.Status, stored: autoscaler, now: now}
	next.Conditions, next.CurrentMetrics = nil, nil
	return next
}

func (s *status) set(kind v2.HorizontalPodAutoscalerConditionType, holds bool, reason, message string) {
	condition := v2.HorizontalPodAutoscalerCondition{
		Type: kind, Status: v1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(s.now).Rfc3339Copy(),
	}
	if holds {
		condition.Status = v1.ConditionTrue
	}
	if before := Condition(s.stored, kind); before.Status == condition.Status {
		condition.LastTransitionTime = before.LastTransitionTime
	}
	if i := slices.IndexFunc(s.Conditions, func(c v2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind }); i >= 0 {
		s.Conditions[i] = condition
	} else {
		s.Conditions = append(s.Conditions, condition)
	}
}
