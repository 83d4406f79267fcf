package cronjobs

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/controllertest"
	"berth/internal/controller/reconcile"
)

const hourly = "metadata: {name: c}, spec: {schedule: '@hourly', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}"

type fixture struct {
	*controllertest.World
	controller reconcile.Controller
	created    time.Time
}

func newFixture(t *testing.T, spec string) fixture {
	f := fixture{World: controllertest.New(t)}
	f.controller = New(f.State)
	f.created = f.Now
	f.Write(reconcile.Create, controllertest.With(f.World, controllertest.With(f.World, &batchv1.CronJob{}, hourly), "spec: {"+spec+"}"))
	return f
}

// at sets the clock, and returns what the controller does, with each Job as its run's hours since the creation.
func (f fixture) at(sinceCreation time.Duration) (changes []string) {
	f.Now = f.created.Add(sinceCreation)
	names, _ := f.Settle(f.controller, "c")
	for _, name := range names {
		minute, _ := strconv.ParseInt(strings.TrimPrefix(name[1:], "c-"), 10, 64)
		changes = append(changes, fmt.Sprint(name[:1], "(", (minute-f.created.Unix()/60)/60, ")"))
	}
	return changes
}

func (f fixture) endJobs(kind batchv1.JobConditionType) {
	for _, job := range f.Jobs.All() {
		if EndOf(job) == nil {
			job = job.DeepCopy()
			job.Status.Conditions = []batchv1.JobCondition{{Type: kind, Status: v1.ConditionTrue}}
			job.Status.CompletionTime = &metav1.Time{Time: f.Now}
			f.Jobs.Put(job)
		}
	}
}

func TestWhichRunsStart(t *testing.T) {
	for _, c := range []struct{ name, spec, script, want, event string }{
		{"on the hour", "", "59m59s 1h 1h 1h30m 2h", "+(1) +(2)", "SuccessfulCreate"},
		{"one for all that were missed", "", "1h 5000h1m", "+(1) +(5000)", "runs missed since 2030-01-01T02:00:00Z"},
		{"Forbid", "concurrencyPolicy: Forbid", "1h 2h 2h1m 3h ok 3h1m", "+(1) +(3)", "the run of 2030-01-01T02:00:00Z waits for job"},
		{"Replace", "concurrencyPolicy: Replace", "1h 2h ok 3h", "+(1) -(1) +(2) +(3)", "concurrencyPolicy is Replace"},
		{"a deadline", "startingDeadlineSeconds: 60", "1h1m 2h1m1s 2h2m 3h", "+(1) +(3)", "MissSchedule"},
		{"a deadline of 0", "startingDeadlineSeconds: 0", "1h5ms", "+(1)", "SuccessfulCreate"},
		{"suspended", "suspend: true", "1h 2h30m resume 2h31m", "+(2)", "SuccessfulCreate"},
		{"the history", "successfulJobsHistoryLimit: 2", "1h ok 2h fail 3h fail 4h ok 5h ok 5h", "+(1) +(2) +(3) +(4) -(2) +(5) -(1)", "beyond the history limit"},
		{"no history", "successfulJobsHistoryLimit: 0", "1h ok 1h 1h", "+(1) -(1)", "SawCompletedJob"},
		{"a Job is deleted", "", "1h delete 1h", "+(1)", "MissingJob"},
		{"the clock is set back", "", "1h 2h 3h delete 1h30m 2h 3h 4h", "+(1) +(2) +(3) +(4)", "runs up to 2030-01-01T03:00:00Z are not repeated"},
		{"the clock was ahead", "", "1h 4h30m delete 1h5m 2h 3h 4h 5h", "+(1) +(4) +(2) +(3) +(5)", "SuccessfulCreate"},
		{"it was ahead at the creation", "", "-9h30m -9h -8h", "+(-9) +(-8)", "SuccessfulCreate"},
		{"a Job from then leaves the history first", "successfulJobsHistoryLimit: 1", "900h ok 1h ok 1h", "+(900) +(1) -(900)", "SuccessfulDelete"},
		{"no such day", "schedule: '0 0 30 2 *'", "1h 2000h", "", "InvalidSchedule"},
	} {
		f := newFixture(t, c.spec)
		var got []string
		for _, word := range strings.Fields(c.script) {
			switch since, _ := time.ParseDuration(word); word {
			case "ok":
				f.endJobs(batchv1.JobComplete)
			case "fail":
				f.endJobs(batchv1.JobFailed)
			case "delete":
				f.Jobs.Replace(nil, 0)
			case "resume":
				f.Write(reconcile.Update, controllertest.With(f.World, f.CronJobs.All()[0], "spec: {suspend: false}"))
			default:
				got = append(got, f.at(since)...)
			}
		}
		if told := strings.Count(strings.Join(f.Events, "\n"), c.event); strings.Join(got, " ") != c.want || told == 0 {
			t.Errorf("%s: got %v and %q, want %s and %q", c.name, got, f.Events, c.want, c.event)
		}
	}
}

func TestALookAtTheClockRepeatsNoEventAndWritesNothing(t *testing.T) {
	f := newFixture(t, "concurrencyPolicy: Forbid")
	f.at(time.Hour)
	f.at(2 * time.Hour)
	events, version := len(f.Events), f.CronJobs.Version()
	f.at(2*time.Hour + time.Minute)
	if _, wake := f.Settle(f.controller, "c"); len(f.Events) != events || f.CronJobs.Version() != version || wake.Sub(f.Now) != clockCheck {
		t.Errorf("the Events are %q, and the next look is at %s", f.Events, wake)
	}
	if annotations := f.CronJobs.All()[0].Annotations; len(annotations) > 0 {
		t.Errorf("no run was passed over, and there is the record %v", annotations)
	}
}

func TestHoweverTheClockJumpsNoRunStartsTwice(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFixture(t, "")
		started := map[string]bool{}
		for range 60 {
			for _, run := range f.at(time.Duration(random.IntN(200)-20) * 30 * time.Minute) {
				if started[run] {
					t.Fatalf("seed %d: %s again", seed, run)
				}
				started[run] = true
			}
			f.Jobs.Replace(nil, 0)
		}
		if got := fmt.Sprint(f.at(100 * time.Hour)); got != "[+(100)]" || len(started) < maxSpans {
			t.Fatalf("seed %d: after %d runs, the next is %s", seed, len(started), got)
		}
	}
}
