package cronjobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// jobName is the same for each try at one run, so the store takes one of them.
func jobName(cron *batchv1.CronJob, run time.Time) string {
	return fmt.Sprintf("%s-%d", cron.Name, run.Unix()/60)
}

func newJob(owner workload.Owner, cron *batchv1.CronJob, run time.Time) *batchv1.Job {
	template := &cron.Spec.JobTemplate
	job := &batchv1.Job{Spec: *template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace:       cron.Namespace,
		Name:            jobName(cron, run),
		Labels:          maps.Clone(template.Labels),
		Annotations:     maps.Clone(template.Annotations),
		OwnerReferences: []metav1.OwnerReference{owner.Reference()},
	}}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation, run.Format(time.RFC3339))
	return job
}

// runOf returns the time that a Job was scheduled for. One from kubectl create job --from has none.
func runOf(cron *batchv1.CronJob, job *batchv1.Job) (run time.Time, scheduled bool) {
	run, err := time.Parse(time.RFC3339, job.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
	return run, err == nil && job.Name == jobName(cron, run)
}

// EndOf returns nil for a Job that has not finished.
func EndOf(job *batchv1.Job) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Status == v1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func endedAs(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	end := EndOf(job)
	return end != nil && end.Type == kind
}

// Awaited reports whether a Job's CronJob has yet to take note of it. If the Job went now, a new leader could repeat its run.
func Awaited(state *cache.State, job *batchv1.Job) bool {
	key, controlled := workload.ControllerKey(job, state.CronJobs.Resource())
	cron := state.CronJobs.Get(key)
	if !controlled || cron == nil || cron.DeletionTimestamp != nil || !metav1.IsControlledBy(job, cron) {
		return false
	}
	run, scheduled := runOf(cron, job)
	listed := slices.ContainsFunc(cron.Status.Active, func(active v1.ObjectReference) bool { return active.UID == job.UID })
	return listed || scheduled && !recordOf(cron).covers(run)
}

// JobsOf returns the oldest first. Those from a clock that was ahead count as old, or they would never leave the history.
func JobsOf(state *cache.State, cron *batchv1.CronJob, now time.Time) []*batchv1.Job {
	jobs := slices.DeleteFunc(state.Jobs.OwnedBy(cron.UID), func(job *batchv1.Job) bool {
		return job.Namespace != cron.Namespace || !metav1.IsControlledBy(job, cron)
	})
	fromThePast := func(job *batchv1.Job) int32 {
		return workload.OneIf(job.CreationTimestamp.Time.Before(now.Add(clockSlack)))
	}
	slices.SortStableFunc(jobs, func(a, b *batchv1.Job) int {
		return cmp.Or(cmp.Compare(fromThePast(a), fromThePast(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return jobs
}

func deleteJob(cron *batchv1.CronJob, job *batchv1.Job, why string) reconcile.Write {
	return reconcile.Write{Verb: reconcile.Delete, Object: job, Event: &reconcile.Event{
		About:         cron,
		Reason:        "SuccessfulDelete",
		Message:       fmt.Sprintf("deleted job %s, %s", job.Name, why),
		FailureReason: "FailedDelete",
	}}
}

// prune deletes the finished Jobs beyond the history limits.
func prune(cron *batchv1.CronJob, jobs []*batchv1.Job) (deletes []reconcile.Write) {
	keep := func(kind batchv1.JobConditionType, limit int32) {
		ended := slices.DeleteFunc(slices.Clone(jobs), func(job *batchv1.Job) bool { return job.DeletionTimestamp != nil || !endedAs(job, kind) })
		for _, job := range ended[:min(max(0, len(ended)-int(limit)), workload.MaxBurst)] {
			deletes = append(deletes, deleteJob(cron, job, "which is beyond the history limit"))
		}
	}
	keep(batchv1.JobComplete, *cron.Spec.SuccessfulJobsHistoryLimit)
	keep(batchv1.JobFailed, *cron.Spec.FailedJobsHistoryLimit)
	return deletes
}
