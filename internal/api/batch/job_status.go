package batch

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/workloadspec"
)

func validateJobStatus(c *apifield.Checker, job, old *batchv1.Job) {
	status := &job.Status
	at := field.NewPath("status")
	active := workloadspec.Count("active", status.Active)
	ready := workloadspec.Count("ready", ptr.Deref(status.Ready, 0))
	terminating := workloadspec.Count("terminating", ptr.Deref(status.Terminating, 0))
	workloadspec.ValidateCounts(c, active, ready, terminating, workloadspec.Count("succeeded", status.Succeeded))
	if status.Ready != nil {
		workloadspec.ValidatePartOf(c, active, ready)
	}
	workloadspec.ValidateNeverLower(c, "failed", &status.Failed, &old.Status.Failed)
	// Resizing an Indexed Job drops the successes of the indexes that go.
	if !indexed(job) || !apifield.Equal(job.Spec.Completions, job.Spec.Parallelism) {
		workloadspec.ValidateNeverLower(c, "succeeded", &status.Succeeded, &old.Status.Succeeded)
	}
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	seen := sets.New[string]()
	checkUIDs := func(name string, uids []types.UID) {
		for i, uid := range uids {
			if at := at.Child("uncountedTerminatedPods", name).Index(i); c.Require(at, string(uid)) {
				c.Unique(at, string(uid), seen)
			}
		}
	}
	checkUIDs("succeeded", uncounted.Succeeded)
	checkUIDs("failed", uncounted.Failed)
	if hasCondition(job, batchv1.JobComplete) || hasCondition(job, batchv1.JobFailed) {
		const detail = "must be empty once the Job has finished"
		c.ForbidIf(active.Value > 0, at.Child("active"), detail)
		c.ForbidIf(terminating.Value > 0, at.Child("terminating"), detail)
		c.ForbidIf(len(seen) > 0, at.Child("uncountedTerminatedPods"), detail)
		neverRan := *job.Spec.Suspend && ptr.Deref(job.Spec.Completions, 1) == 0
		c.RequireIf(status.StartTime == nil && !neverRan, at.Child("startTime"), "a finished Job needs it")
	}
	validateJobIndexes(c, at, job, old)
	validateJobTimes(c, at, job, old)
	validateJobConditions(c, at.Child("conditions"), job, old)
}

// validateJobIndexes checks only lists that change, as a resize may leave indexes beyond completions in the old ones.
func validateJobIndexes(c *apifield.Checker, at *field.Path, job, old *batchv1.Job) {
	completions := ptr.Deref(job.Spec.Completions, 0)
	if list := job.Status.CompletedIndexes; list != old.Status.CompletedIndexes && list != "" {
		c.ForbidIf(!indexed(job), at.Child("completedIndexes"), onlyIndexed)
		validateIndexes(c, at.Child("completedIndexes"), list, completions)
	}
	if list := job.Status.FailedIndexes; list != nil && !apifield.Equal(list, old.Status.FailedIndexes) {
		c.ForbidIf(job.Spec.BackoffLimitPerIndex == nil, at.Child("failedIndexes"), "needs spec.backoffLimitPerIndex")
		validateIndexes(c, at.Child("failedIndexes"), *list, completions)
	}
}

func validateJobTimes(c *apifield.Checker, at *field.Path, job, old *batchv1.Job) {
	start := job.Status.StartTime
	end := job.Status.CompletionTime
	complete := hasCondition(job, batchv1.JobComplete)
	c.RequireIf(complete && end == nil, at.Child("completionTime"), "a Complete Job needs it")
	c.ForbidIf(!complete && end != nil, at.Child("completionTime"), "needs the condition Complete")
	c.ForbidIf(end.Before(start), at.Child("completionTime"), "cannot be before startTime")
	if old.Status.CompletionTime != nil {
		apifield.Immutable(c, at.Child("completionTime"), end, old.Status.CompletionTime)
	}
	resuming := hasCondition(old, batchv1.JobSuspended) && !hasCondition(job, batchv1.JobSuspended)
	c.ForbidIf(old.Status.StartTime != nil && !start.Equal(old.Status.StartTime) && !*job.Spec.Suspend && !resuming,
		at.Child("startTime"), "can change only when the Job is suspended or resumed")
}

func validateJobConditions(c *apifield.Checker, at *field.Path, job, old *batchv1.Job) {
	// Each outcome is first announced, and becomes final when the pods have gone.
	success := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	failure := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	for _, outcome := range [][]batchv1.JobConditionType{success, failure} {
		c.ForbidIf(hasCondition(job, outcome[1]) && !hasCondition(job, outcome[0]), at, fmt.Sprintf("%s needs %s", outcome[1], outcome[0]))
		for _, kind := range outcome {
			c.ForbidIf(hasCondition(old, kind) && !hasCondition(job, kind), at, fmt.Sprintf("%s cannot be taken back", kind))
		}
	}
	c.ForbidIf(hasCondition(job, success[0]) && hasCondition(job, failure[0]), at, "a Job cannot both succeed and fail")
}
