package simulation

import (
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/cronjobs"
	"berth/internal/controller/jobs"
	"berth/internal/controller/reconcile"
)

var (
	errDoubled    = errors.New("a run was started twice")
	errLost       = errors.New("a run was lost")
	errConcurrent = errors.New("two runs are active against the concurrency policy")
)

const runEvery = 5 * time.Minute

// runs is a CronJob whose Jobs end at once, and may be deleted at once. The clock jumps in the histories that are not steady.
type runs struct {
	*world
	// started has the runs by their Unix time.
	started map[int64]bool
	jumps   int
	end     time.Time
}

func beginRuns(w *world) scenario {
	template := webTemplate("v0")
	template.Spec.RestartPolicy = v1.RestartPolicyNever
	w.act(reconcile.Create, &batchv1.CronJob{ObjectMeta: webMeta(), Spec: batchv1.CronJobSpec{
		Schedule:                   "*/5 * * * *",
		ConcurrencyPolicy:          pick(w, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent),
		SuccessfulJobsHistoryLimit: new(w.random.Int32N(3)),
		JobTemplate:                batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template, TTLSecondsAfterFinished: pick(w, nil, new(int32(0)))}},
	}})
	return &runs{world: w, started: map[int64]bool{}}
}

func (r *runs) cronJob() *batchv1.CronJob {
	return r.store.objects["CronJob"]["web"].(*batchv1.CronJob)
}

func (r *runs) unfinished() (unfinished []*batchv1.Job) {
	for _, job := range list[*batchv1.Job](r.store, "Job") {
		if job.Status.CompletionTime == nil {
			unfinished = append(unfinished, job)
		}
	}
	return unfinished
}

func (*runs) kinds() []string { return []string{"CronJob", "Job"} }

// expiry is the Job controller for finished Jobs only, as these histories have no pods.
type expiry struct {
	reconcile.Controller
	state *cache.State
	hasty bool
}

func (e expiry) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	switch job := e.state.Jobs.Get(key); {
	case job == nil || job.Status.CompletionTime == nil:
		return reconcile.Plan{}
	case e.hasty:
		return reconcile.Do(reconcile.Write{Verb: reconcile.Delete, Object: job})
	}
	return e.Controller.Plan(key, now, failure)
}

func (r *runs) controllers(state *cache.State, suffix func() string) []reconcile.Controller {
	return []reconcile.Controller{cronjobs.New(state), expiry{jobs.New(state, suffix), state, r.without == awaitedJob}}
}

func (r *runs) userActs() {
	cron := r.cronJob().DeepCopy()
	cron.Spec.JobTemplate.Spec.Template.Spec.Containers[0].Image = pick(r.world, "v1", "v2")
	r.act(reconcile.Update, cron)
}

// moves end the Jobs. Without the promise that no run is lost, the newest is left for its successor to find, at times.
func (r *runs) moves() (moves []func()) {
	for _, job := range r.unfinished() {
		if !r.steady && r.end.IsZero() && job.CreationTimestamp.Unix()/60%3 == 0 && r.clock().Sub(job.CreationTimestamp.Time).Abs() < runEvery+time.Minute {
			continue
		}
		moves = append(moves, func() {
			ended := job.DeepCopy()
			now := metav1.NewTime(r.clock().Truncate(time.Second))
			ended.Status.CompletionTime = &now
			ended.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: v1.ConditionTrue, LastTransitionTime: now}}
			r.store.commit(ended, false)
		})
	}
	return moves
}

// lose moves the clock a few times: by a little, by a lot, or back to the right time.
func (r *runs) lose() {
	if r.jumps < 3 {
		r.jumps++
		r.skew = pick(r.world, 0, 0, 7*time.Minute, time.Hour, 9000*time.Hour) * pick[time.Duration](r.world, 1, 1, -1)
	}
}

func (r *runs) afterWrite(write reconcile.Write, _ cache.Object) {
	if write.Verb == reconcile.Delete {
		r.counts.checkedDeletes++
	}
	if write.Verb != reconcile.Create {
		return
	}
	r.counts.checkedCreates++
	run, err := time.Parse(time.RFC3339, write.Object.GetAnnotations()[batchv1.CronJobScheduledTimestampAnnotation])
	r.report(err)
	if r.started[run.Unix()] {
		r.report(fmt.Errorf("%w: that of %s", errDoubled, run))
	}
	r.started[run.Unix()] = true
	if r.cronJob().Spec.ConcurrencyPolicy != batchv1.AllowConcurrent && len(r.unfinished()) > 1 {
		r.report(errConcurrent)
	}
}

func (*runs) atRest() {}

// mend ends the history between two runs, well after the last fault.
func (r *runs) mend() {
	r.end = r.clock().Truncate(runEvery).Add(2*runEvery + runEvery/2).Add(-r.skew)
}

func (r *runs) horizon() time.Time {
	if r.end.IsZero() {
		return r.now.Add(time.Hour)
	}
	return r.end
}

func (r *runs) converged() error {
	cron := r.cronJob()
	last := r.end.Add(r.skew).Truncate(runEvery)
	first := last
	if r.steady {
		first = cron.CreationTimestamp.Truncate(runEvery).Add(runEvery)
	}
	for run := first; !run.After(last); run = run.Add(runEvery) {
		// A run at the very second of the creation is not after it.
		if !r.started[run.Unix()] && !run.Equal(cron.CreationTimestamp.Time) {
			return fmt.Errorf("%w: that of %s", errLost, run.UTC())
		}
	}
	if kept := len(r.store.objects["Job"]); kept > int(*cron.Spec.SuccessfulJobsHistoryLimit) || len(cron.Status.Active) > 0 {
		return fmt.Errorf("%w: %d Jobs, status %+v", errNoConvergence, kept, cron.Status)
	}
	return nil
}
