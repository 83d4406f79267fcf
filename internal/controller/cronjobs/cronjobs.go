// Package cronjobs makes a Job for each run of a CronJob's schedule, and keeps the history.
//
// A run is not doubled, as its Job's name follows from its time, and the Job stays until the CronJob has a record of it.
// It is not lost, as that record is written only after the Job.
package cronjobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/schedule"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const (
	// clockCheck is how soon a jump of the clock is noticed. Timers do not follow one.
	clockCheck = 10 * time.Second
	// clockSlack is how far the clocks of two servers may differ before one counts as wrong.
	clockSlack = time.Minute
)

type controller struct {
	state *cache.State

	mu sync.Mutex
	// told keeps each look at the clock from repeating an Event. No decision reads it.
	told map[cache.Key]string
	// reviews spare each look the review of the template, which would be most of an idle machine's garbage.
	reviews map[cache.Key]review
}

type review struct {
	version string
	hold    workload.Hold
}

func (c *controller) unsupported(cron *batchv1.CronJob) workload.Hold {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := cache.KeyOf(cron)
	if last, found := c.reviews[key]; !found || last.version != cron.ResourceVersion {
		c.reviews[key] = review{cron.ResourceVersion, workload.Unsupported(&cron.Spec.JobTemplate.Spec.Template)}
	}
	return c.reviews[key].hold
}

func (c *controller) forget(key cache.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.told, key)
	delete(c.reviews, key)
}

// New returns the controller.
func New(state *cache.State) reconcile.Controller {
	return &controller{state: state, told: map[cache.Key]string{}, reviews: map[cache.Key]review{}}
}

func (c *controller) Watch(enqueue func(cache.Key)) {
	c.state.CronJobs.Subscribe(func(old, now *batchv1.CronJob) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	c.state.Jobs.Subscribe(func(old, now *batchv1.Job) {
		for _, job := range []*batchv1.Job{old, now} {
			if job == nil {
				continue
			}
			if key, controlled := workload.ControllerKey(job, c.state.CronJobs.Resource()); controlled {
				enqueue(key)
			}
		}
	})
	cache.WatchNamespaceRemoval(c.state, c.state.CronJobs, enqueue)
}

// pass is the making of one plan.
type pass struct {
	*batchv1.CronJob
	state *cache.State
	now   time.Time
	times schedule.Times
	jobs  []*batchv1.Job
	runs  record
}

func (c *controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	cron := c.state.CronJobs.Get(key)
	if cron == nil || cron.DeletionTimestamp != nil || c.state.NamespaceTerminating(key.Namespace) {
		c.forget(key)
		return reconcile.Plan{}
	}
	times, err := TimesOf(cron)
	if err != nil {
		// Another server, with other time zone data, has accepted it.
		return reconcile.Do(c.tellOnce(key, cron, &reconcile.Event{About: cron, Warning: true, Reason: "UnparseableSchedule", Message: err.Error()})...)
	}
	p := pass{CronJob: cron, state: c.state, now: now, times: times, jobs: JobsOf(c.state, cron, now), runs: recordOf(cron).reaching(now)}
	if plan := p.catchUp(); len(plan.Stages) > 0 {
		return plan
	}
	var plan reconcile.Plan
	var notice *reconcile.Event
	if !*cron.Spec.Suspend {
		plan, notice = p.start()
		plan = plan.WakeAt(now.Add(clockCheck)).WakeAt(times.Next(now))
	}
	if len(plan.Stages) > 0 {
		return plan
	}
	notice = cmp.Or(c.unsupported(cron).Warning(cron), notice)
	return plan.Then(c.tellOnce(key, cron, notice)...).Then(prune(cron, p.jobs)...)
}

// TimesOf takes UTC for a CronJob without a zone. The servers' own zones may differ, and a new leader would then repeat a run.
func TimesOf(cron *batchv1.CronJob) (schedule.Times, error) {
	parsed, err := schedule.Parse(cron.Spec.Schedule)
	if err != nil {
		return schedule.Times{}, fmt.Errorf("spec.schedule %w", err)
	}
	zone, err := schedule.Zone(ptr.Deref(cron.Spec.TimeZone, "UTC"))
	if err != nil {
		return schedule.Times{}, fmt.Errorf("spec.timeZone %w", err)
	}
	return schedule.Times{Schedule: parsed, Zone: zone, Origin: cron.CreationTimestamp.Time}, nil
}

// tellOnce records an Event unless it has been since the CronJob last changed.
func (c *controller) tellOnce(key cache.Key, cron *batchv1.CronJob, notice *reconcile.Event) []reconcile.Write {
	c.mu.Lock()
	defer c.mu.Unlock()
	if notice == nil {
		delete(c.told, key)
		return nil
	}
	text := strings.Join([]string{cron.ResourceVersion, notice.Reason, notice.Message}, " ")
	if c.told[key] == text {
		return nil
	}
	c.told[key] = text
	return workload.Announce(notice)
}

// start plans the latest run that is due, or says why none starts.
func (p *pass) start() (plan reconcile.Plan, notice *reconcile.Event) {
	warn := func(reason, message string) (reconcile.Plan, *reconcile.Event) {
		return reconcile.Plan{}, &reconcile.Event{About: p.CronJob, Warning: true, Reason: reason, Message: message}
	}
	done := p.runs.doneUntil(p.now)
	run := p.times.Latest(done, p.now)
	switch deadline := p.Spec.StartingDeadlineSeconds; {
	case done.After(p.now.Add(clockSlack)):
		return warn("ClockSetBack", "the clock has been set back, and the runs up to "+p.format(done)+" are not repeated")
	case p.times.Next(done).IsZero():
		return warn("InvalidSchedule", "the schedule names no day that comes in the next five years")
	case run.IsZero():
		return plan, nil
	case deadline != nil && p.now.Unix()-run.Unix() > *deadline:
		return warn("MissSchedule", "the run of "+p.format(run)+" is left out, as it did not start within startingDeadlineSeconds")
	case p.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(p.Status.Active) > 0:
		return warn("JobAlreadyActive", fmt.Sprintf("the run of %s waits for job %s, as concurrencyPolicy is Forbid", p.format(run), p.Status.Active[0].Name))
	}
	job := newJob(workload.Owner{Object: p.CronJob, Resource: p.state.CronJobs.Resource()}, p.CronJob, run)
	if holder := p.state.Jobs.Get(cache.KeyOf(job)); holder != nil {
		if _, scheduled := runOf(p.CronJob, holder); scheduled && metav1.IsControlledBy(holder, p.CronJob) {
			// The schedule has been changed, and this minute has had its run.
			return reconcile.Do(p.noteRun(run)), nil
		}
		return warn("NameTaken", fmt.Sprintf("the run of %s waits until the job %s, which is not one of its runs, is deleted", p.format(run), job.Name))
	}
	message := "created job " + job.Name
	if first := p.times.Next(done); first.Before(run) {
		message += ", which also stands for the runs missed since " + p.format(first)
	}
	create := reconcile.Write{Verb: reconcile.Create, Object: job, Event: &reconcile.Event{About: p.CronJob, Reason: "SuccessfulCreate", Message: message, FailureReason: "FailedCreate"}}
	return reconcile.Do(p.replaced()...).Then(create).Then(p.noteRun(run)), nil
}

// replaced deletes the Jobs that make way for a new run.
func (p *pass) replaced() (deletes []reconcile.Write) {
	if p.Spec.ConcurrencyPolicy != batchv1.ReplaceConcurrent {
		return nil
	}
	for _, job := range slices.Backward(p.jobs) {
		if _, scheduled := runOf(p.CronJob, job); scheduled && EndOf(job) == nil && job.DeletionTimestamp == nil {
			deletes = append(deletes, deleteJob(p.CronJob, job, "as concurrencyPolicy is Replace"))
		}
	}
	return deletes
}

func (p *pass) format(at time.Time) string { return at.In(p.times.Zone).Format(time.RFC3339) }
