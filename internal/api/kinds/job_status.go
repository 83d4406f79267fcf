package kinds

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

func (c *checker) jobStatus(job, old *batchv1.Job) {
	status, at := &job.Status, field.NewPath("status")
	active, ready := count{"active", status.Active}, count{"ready", ptr.Deref(status.Ready, 0)}
	terminating := count{"terminating", ptr.Deref(status.Terminating, 0)}
	c.counts(active, ready, terminating, count{"succeeded", status.Succeeded})
	if status.Ready != nil {
		c.partOf(active, ready)
	}
	c.neverLower("failed", &status.Failed, &old.Status.Failed)
	// Resizing an Indexed Job drops the successes of the indexes that go.
	if !indexed(job) || !same(job.Spec.Completions, job.Spec.Parallelism) {
		c.neverLower("succeeded", &status.Succeeded, &old.Status.Succeeded)
	}
	uncounted, seen := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}), sets.New[string]()
	checkUIDs := func(name string, uids []types.UID) {
		for i, uid := range uids {
			if at := at.Child("uncountedTerminatedPods", name).Index(i); c.Require(at, string(uid)) {
				c.Unique(at, string(uid), seen)
			}
		}
	}
	checkUIDs("succeeded", uncounted.Succeeded)
	checkUIDs("failed", uncounted.Failed)
	if jobIs(job, batchv1.JobComplete) || jobIs(job, batchv1.JobFailed) {
		const detail = "must be empty once the Job has finished"
		c.ForbidIf(active.value > 0, at.Child("active"), detail)
		c.ForbidIf(terminating.value > 0, at.Child("terminating"), detail)
		c.ForbidIf(len(seen) > 0, at.Child("uncountedTerminatedPods"), detail)
		neverRan := *job.Spec.Suspend && ptr.Deref(job.Spec.Completions, 1) == 0
		c.RequireIf(status.StartTime == nil && !neverRan, at.Child("startTime"), "a finished Job needs it")
	}
	c.jobIndexes(at, job, old)
	c.jobTimes(at, job, old)
	c.jobConditions(at.Child("conditions"), job, old)
}

// jobIndexes checks only lists that change, as a resize may leave indexes beyond completions in the old ones.
func (c *checker) jobIndexes(at *field.Path, job, old *batchv1.Job) {
	completions := ptr.Deref(job.Spec.Completions, 0)
	if list := job.Status.CompletedIndexes; list != old.Status.CompletedIndexes && list != "" {
		c.ForbidIf(!indexed(job), at.Child("completedIndexes"), onlyIndexed)
		c.indexes(at.Child("completedIndexes"), list, completions)
	}
	if list := job.Status.FailedIndexes; list != nil && !same(list, old.Status.FailedIndexes) {
		c.ForbidIf(job.Spec.BackoffLimitPerIndex == nil, at.Child("failedIndexes"), "needs spec.backoffLimitPerIndex")
		c.indexes(at.Child("failedIndexes"), *list, completions)
	}
}

func (c *checker) jobTimes(at *field.Path, job, old *batchv1.Job) {
	start, end, complete := job.Status.StartTime, job.Status.CompletionTime, jobIs(job, batchv1.JobComplete)
	c.RequireIf(complete && end == nil, at.Child("completionTime"), "a Complete Job needs it")
	c.ForbidIf(!complete && end != nil, at.Child("completionTime"), "needs the condition Complete")
	c.ForbidIf(end.Before(start), at.Child("completionTime"), "cannot be before startTime")
	if old.Status.CompletionTime != nil {
		apifield.Immutable(c, at.Child("completionTime"), end, old.Status.CompletionTime)
	}
	resuming := jobIs(old, batchv1.JobSuspended) && !jobIs(job, batchv1.JobSuspended)
	c.ForbidIf(old.Status.StartTime != nil && !start.Equal(old.Status.StartTime) && !*job.Spec.Suspend && !resuming,
		at.Child("startTime"), "can change only when the Job is suspended or resumed")
}

func (c *checker) jobConditions(at *field.Path, job, old *batchv1.Job) {
	// Each outcome is first announced, and becomes final when the pods have gone.
	success := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	failure := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	for _, outcome := range [][]batchv1.JobConditionType{success, failure} {
		c.ForbidIf(jobIs(job, outcome[1]) && !jobIs(job, outcome[0]), at, fmt.Sprintf("%s needs %s", outcome[1], outcome[0]))
		for _, kind := range outcome {
			c.ForbidIf(jobIs(old, kind) && !jobIs(job, kind), at, fmt.Sprintf("%s cannot be taken back", kind))
		}
	}
	c.ForbidIf(jobIs(job, success[0]) && jobIs(job, failure[0]), at, "a Job cannot both succeed and fail")
}
