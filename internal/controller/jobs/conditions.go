package jobs

import (
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// trueCondition returns the first of the conditions that is true, or nil.
func trueCondition(status *batchv1.JobStatus, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range status.Conditions {
		if condition.Status == v1.ConditionTrue && slices.Contains(kinds, condition.Type) {
			return &status.Conditions[i]
		}
	}
	return nil
}

func hasCondition(status *batchv1.JobStatus, kinds ...batchv1.JobConditionType) bool {
	return trueCondition(status, kinds...) != nil
}

// decided reports whether the outcome is announced. It becomes final when the pods have stopped.
func decided(status *batchv1.JobStatus) bool {
	return hasCondition(status, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
}

func setCondition(status *batchv1.JobStatus, condition batchv1.JobCondition, now metav1.Time) {
	condition.LastProbeTime = now
	condition.LastTransitionTime = now
	status.Conditions = append(slices.DeleteFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == condition.Type }), condition)
}

// followSuspension starts the Job's clock, and starts it anew when the Job is resumed.
func followSuspension(job *batchv1.Job, status *batchv1.JobStatus, now metav1.Time) (event *reconcile.Event) {
	switch suspend := *job.Spec.Suspend; {
	case suspend && !hasCondition(status, batchv1.JobSuspended):
		event = &reconcile.Event{About: job, Reason: "Suspended", Message: "the Job is suspended"}
		setCondition(status, batchv1.JobCondition{
			Type:    batchv1.JobSuspended,
			Status:  v1.ConditionTrue,
			Reason:  "JobSuspended",
			Message: event.Message,
		}, now)
	case !suspend && hasCondition(status, batchv1.JobSuspended):
		event = &reconcile.Event{About: job, Reason: "Resumed", Message: "the Job is resumed"}
		status.StartTime = &now
		setCondition(status, batchv1.JobCondition{
			Type:    batchv1.JobSuspended,
			Status:  v1.ConditionFalse,
			Reason:  "JobResumed",
			Message: event.Message,
		}, now)
	case !suspend && status.StartTime == nil:
		status.StartTime = &now
	}
	return event
}

// after allows for a number of seconds that no Duration holds.
func after(start time.Time, seconds int64) time.Time {
	return start.Add(time.Duration(min(seconds, math.MaxInt32)) * time.Second)
}

// deadlineOf is zero while none runs.
func deadlineOf(job *batchv1.Job, status *batchv1.JobStatus) time.Time {
	if job.Spec.ActiveDeadlineSeconds == nil || *job.Spec.Suspend || status.StartTime == nil {
		return time.Time{}
	}
	return after(status.StartTime.Time, *job.Spec.ActiveDeadlineSeconds)
}

// outcome returns the condition that decides the Job, or nil. A cause to fail wins over one to succeed.
func (t *jobState) outcome(deadline, now time.Time) *batchv1.JobCondition {
	spec := &t.job.Spec
	restarts := t.restarts()
	fail := func(reason, message string) *batchv1.JobCondition {
		return &batchv1.JobCondition{Type: batchv1.JobFailureTarget, Status: v1.ConditionTrue, Reason: reason, Message: message}
	}
	succeed := func(reason, message string) *batchv1.JobCondition {
		return &batchv1.JobCondition{Type: batchv1.JobSuccessCriteriaMet, Status: v1.ConditionTrue, Reason: reason, Message: message}
	}
	switch rule, met := successRule(t.job, t.completed); {
	case t.fatal != "":
		return fail(batchv1.JobReasonPodFailurePolicy, t.fatal)
	case t.failed > int(*spec.BackoffLimit):
		message := fmt.Sprintf("failed pods: %d, and backoffLimit is %d", t.failed, *spec.BackoffLimit)
		if rejection := t.rejection(); rejection.Reason != "" {
			message += "; " + rejection.Message
		}
		return fail(batchv1.JobReasonBackoffLimitExceeded, message)
	case restarts >= max(1, int(*spec.BackoffLimit)):
		return fail(batchv1.JobReasonBackoffLimitExceeded, fmt.Sprintf("container restarts: %d, and backoffLimit is %d", restarts, *spec.BackoffLimit))
	case !deadline.IsZero() && !now.Before(deadline):
		return fail(batchv1.JobReasonDeadlineExceeded, fmt.Sprintf("the Job did not finish within activeDeadlineSeconds, which is %d", *spec.ActiveDeadlineSeconds))
	case spec.MaxFailedIndexes != nil && t.failedIndexes.count() > int(*spec.MaxFailedIndexes):
		return fail(batchv1.JobReasonMaxFailedIndexesExceeded, fmt.Sprintf("failed indexes: %d, and maxFailedIndexes is %d", t.failedIndexes.count(), *spec.MaxFailedIndexes))
	case len(t.failedIndexes) > 0 && t.failedIndexes.count()+t.succeeded >= completions(t.job):
		return fail(batchv1.JobReasonFailedIndexes, "some indexes have failed; status.failedIndexes lists them")
	case met:
		return succeed(batchv1.JobReasonSuccessPolicy, fmt.Sprintf("rule %d of successPolicy is met", rule))
	case len(t.active) == 0 && t.succeeded >= completions(t.job) && (spec.Completions != nil || t.succeeded > 0):
		return succeed(batchv1.JobReasonCompletionsReached, "enough pods have succeeded")
	case len(t.active) == 0 && t.wanted() > 0:
		// The template cannot be mended.
		if hold := workload.Unsupported(&spec.Template); hold.Reason != "" {
			return fail(hold.Reason, hold.Message)
		}
	}
	return nil
}

// restarts are the retries that happen within the active pods.
func (t *jobState) restarts() (total int) {
	if t.job.Spec.Template.Spec.RestartPolicy != v1.RestartPolicyOnFailure {
		return 0
	}
	for _, pod := range t.active {
		for _, container := range containerStatuses(pod) {
			total += int(container.RestartCount)
		}
	}
	return total
}

// finish makes a decided outcome final.
func finish(job *batchv1.Job, status *batchv1.JobStatus, now metav1.Time) *reconcile.Event {
	final := *trueCondition(status, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
	if status.StartTime == nil {
		status.StartTime = &now
	}
	if final.Type == batchv1.JobFailureTarget {
		final.Type = batchv1.JobFailed
		setCondition(status, final, now)
		return &reconcile.Event{About: job, Warning: true, Reason: final.Reason, Message: final.Message}
	}
	final.Type = batchv1.JobComplete
	status.CompletionTime = &now
	// The API refuses an end before the start, which a clock that was set back would give.
	if now.Before(status.StartTime) {
		status.CompletionTime = status.StartTime
	}
	setCondition(status, final, now)
	return &reconcile.Event{About: job, Reason: "Completed", Message: final.Message}
}
