package workloads

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/controller/cronjobs"
	"berth/internal/controller/workload"
	"berth/status"
)

// Schedule is a CronJob's.
type Schedule struct {
	Spec     string `json:"spec"`
	TimeZone string `json:"timeZone"`
	// Next is zero while it is suspended.
	Next time.Time `json:"next,omitzero"`
	// Last is when it last started a Job. Runs are the Jobs that it still has, the oldest first.
	Last time.Time `json:"last,omitzero"`
	Runs []Run     `json:"runs"`
}

// Run is one of a CronJob's Jobs.
type Run struct {
	Name string `json:"name"`
	// State is Running, Complete or Failed.
	State   string    `json:"state"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Job     Workload  `json:"-"`
}

func (p pass) job(w *Workload, job *batchv1.Job) {
	w.Desired, w.Ready = ptr.Deref(job.Spec.Completions, 1), job.Status.Succeeded
	w.Pods = p.podsOf(never, job.UID)
	end := cronjobs.EndOf(job)
	cause := p.causeAmong(w.Pods, false)
	if hold := workload.Unsupported(&job.Spec.Template); hold.Reason != "" {
		cause = podCause{text: hold.Message, stuck: true, state: hold.Reason}
	}
	switch {
	case end != nil && end.Type == batchv1.JobComplete:
		w.say(Current, timeline.Settled, "it has completed", "")
	case end != nil && p.lastFailure(w.Pods) == "" && job.Spec.Template.Spec.RestartPolicy == v1.RestartPolicyOnFailure:
		w.say(Failed, timeline.Stuck, joined("it has failed ("+end.Message+")", p.lastExit(job)), "with restartPolicy: Never, a failed pod and its output stay")
	case end != nil:
		w.say(Failed, timeline.Stuck, joined("it has failed ("+end.Message+")", p.lastFailure(w.Pods)), "")
	case *job.Spec.Suspend:
		w.say(Current, timeline.Settled, "it is suspended", "")
	case podspec.IsRefusal(cause.state):
		w.say(Failed, timeline.Stuck, "it cannot run: "+cause.text, "")
	case cause.stuck:
		w.say(InProgress, timeline.Stuck, "it is stuck: "+cause.text, "")
	case job.Status.Failed > 0:
		w.say(InProgress, timeline.Progressing, joined("it is tried again after "+counted(job.Status.Failed, "failure"), p.lastFailure(w.Pods)), "")
	default:
		w.say(InProgress, timeline.Progressing, joined(fmt.Sprintf("it is running, with %d of %s", w.Ready, counted(w.Desired, "completion")), cause.text), "")
	}
}

func (p pass) lastFailure(pods []Pod) string {
	for _, pod := range slices.Backward(pods) {
		if described := p.described[pod.UID]; pod.stored.Status.Phase == v1.PodFailed && described.Stuck {
			return "pod " + pod.Name + ": " + quote(described.Summary)
		}
	}
	return ""
}

// lastExit goes by the timeline of a pod that its Job has deleted. It is "" once that is forgotten.
func (p pass) lastExit(job *batchv1.Job) (text string) {
	var last time.Time
	for _, pod := range p.described {
		if pod.Namespace != job.Namespace || pod.Owner != (status.Owner{Kind: "Job", Name: job.Name}) {
			continue
		}
		for _, step := range pod.Timeline {
			if step.Step == "run" && step.Outcome == timeline.Failed && step.Began.After(last) {
				last, text = step.Began, "container "+step.Container+" "+step.Detail
			}
		}
	}
	return text
}

// cronJob is Current whatever its runs do, as the manifest asks only for the schedule.
func (p pass) cronJob(w *Workload, cron *batchv1.CronJob) {
	schedule := &Schedule{Spec: cron.Spec.Schedule, TimeZone: ptr.Deref(cron.Spec.TimeZone, "UTC"), Runs: []Run{}}
	w.Schedule, w.Pods = schedule, []Pod{}
	if times, err := cronjobs.TimesOf(cron); err == nil && !*cron.Spec.Suspend {
		schedule.Next = times.Next(p.now)
	}
	if last := cron.Status.LastScheduleTime; last != nil {
		schedule.Last = last.Time
	}
	var last Workload
	for _, job := range cronjobs.JobsOf(p.state, cron, p.now) {
		last, _ = p.workload(p.item(job), job)
		w.Pods = append(w.Pods, last.Pods...)
		run := Run{Job: last, Name: job.Name, State: "Running", Started: job.CreationTimestamp.Time}
		if end := cronjobs.EndOf(job); end != nil {
			run.State, run.Ended = string(end.Type), end.LastTransitionTime.Time
		}
		schedule.Runs = append(schedule.Runs, run)
		if run.Started.After(schedule.Last) {
			schedule.Last = run.Started
		}
	}
	next := "the next run is at " + schedule.Next.Format("2006-01-02 15:04 MST")
	switch {
	case *cron.Spec.Suspend:
		next = "it is suspended"
	case schedule.Next.IsZero():
		next = "its schedule names no day that comes"
	}
	switch hold := workload.Unsupported(&cron.Spec.JobTemplate.Spec.Template); {
	case hold.Reason != "":
		w.say(Failed, timeline.Stuck, "it cannot run: "+hold.Message, "")
	case last.Stuck:
		w.say(Current, timeline.Stuck, "its last run, "+last.Name+": "+quote(last.Summary), next)
	case last.Waits:
		w.say(Current, timeline.Progressing, "its run "+last.Name+": "+quote(last.Summary), "")
	case last.Name != "":
		w.say(Current, timeline.Settled, "its last run has completed, and "+next, "")
	default:
		w.say(Current, timeline.Settled, next, "")
	}
}
