package cronjobs

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// catchUp writes the status and the record if the Jobs show more than they do. No run starts until they agree.
func (p *pass) catchUp() (plan reconcile.Plan) {
	status := *p.Status.DeepCopy()
	status.Active = nil
	runs := p.runs
	var lastSuccess *metav1.Time
	for _, job := range p.jobs {
		run, scheduled := runOf(p.CronJob, job)
		if scheduled && !runs.covers(run) {
			runs = runs.with(run, p.times)
			status.LastScheduleTime = &metav1.Time{Time: run}
		}
		if scheduled && EndOf(job) == nil {
			status.Active = append(status.Active, v1.ObjectReference{APIVersion: "batch/v1", Kind: "Job", Namespace: job.Namespace, Name: job.Name, UID: job.UID})
		}
		if endedAs(job, batchv1.JobComplete) && p.isNewer(job.Status.CompletionTime, lastSuccess) {
			lastSuccess = job.Status.CompletionTime
		}
	}
	if p.isNewer(lastSuccess, status.LastSuccessfulTime) {
		status.LastSuccessfulTime = lastSuccess
	}
	if equality.Semantic.DeepEqual(status, p.Status) && slices.Equal(runs, recordOf(p.CronJob)) {
		return plan
	}
	plan = plan.Then(p.writeStatus(status, runs))
	for _, was := range p.Status.Active {
		if !slices.ContainsFunc(status.Active, func(is v1.ObjectReference) bool { return is.UID == was.UID }) {
			plan = plan.Then(workload.Announce(p.departure(was))...)
		}
	}
	return plan
}

// isNewer prefers any time that has come to one from a clock that was ahead.
func (p *pass) isNewer(candidate, than *metav1.Time) bool {
	if candidate == nil || than == nil {
		return candidate != nil
	}
	ahead := func(at *metav1.Time) bool { return at.After(p.now.Add(clockSlack)) }
	if ahead(candidate) != ahead(than) {
		return ahead(than)
	}
	return than.Before(candidate)
}

func (p *pass) writeStatus(status batchv1.CronJobStatus, runs record) reconcile.Write {
	updated := &batchv1.CronJob{ObjectMeta: *p.ObjectMeta.DeepCopy(), Spec: p.Spec, Status: status}
	runs.store(updated)
	return reconcile.Write{Verb: reconcile.UpdateStatus, Object: updated}
}

// noteRun is the write that follows the making of a Job.
func (p *pass) noteRun(run time.Time) reconcile.Write {
	status := p.Status
	status.LastScheduleTime = &metav1.Time{Time: run}
	return p.writeStatus(status, p.runs.with(run, p.times))
}

// departure says why a Job is no longer active.
func (p *pass) departure(was v1.ObjectReference) *reconcile.Event {
	i := slices.IndexFunc(p.jobs, func(job *batchv1.Job) bool { return job.UID == was.UID })
	if i < 0 || EndOf(p.jobs[i]) == nil {
		return &reconcile.Event{About: p.CronJob, Reason: "MissingJob", Message: "the active job " + was.Name + " has gone"}
	}
	end := EndOf(p.jobs[i])
	return &reconcile.Event{
		About:   p.CronJob,
		Warning: end.Type == batchv1.JobFailed,
		Reason:  "SawCompletedJob",
		Message: fmt.Sprintf("job %s is %s: %s", was.Name, end.Type, end.Message),
	}
}
