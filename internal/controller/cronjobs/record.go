package cronjobs

import (
	"encoding/json"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/schedule"
)

const (
	// recordAnnotation holds a record that status.lastScheduleTime alone cannot express. It is written together with the status.
	recordAnnotation = "io.berth.runs"
	maxSpans         = 8
)

// span is a stretch of time, in Unix seconds and with both ends, in which no run may start any more.
type span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// record says which runs have started, in rising order. Mostly that is one span, from the CronJob's creation to its last run.
//
// Runs that were passed over leave a gap. A clock that ran ahead and is set right lands in such a gap, and the runs there still take place.
type record []span

type storedRecord struct {
	// UID voids the annotation in a copy of the object.
	UID types.UID `json:"uid"`
	// Last is the lastScheduleTime that goes with the spans.
	Last  int64  `json:"last,omitempty"`
	Spans record `json:"spans"`
}

// plainRecord is what the status says.
func plainRecord(cron *batchv1.CronJob) record {
	created := cron.CreationTimestamp.Unix()
	if last := cron.Status.LastScheduleTime; last != nil {
		return record{{min(created, last.Unix()), last.Unix()}}
	}
	return record{{created, created}}
}

func recordOf(cron *batchv1.CronJob) record {
	var stored storedRecord
	if json.Unmarshal([]byte(cron.Annotations[recordAnnotation]), &stored) != nil || stored.UID != cron.UID || !stored.Spans.valid() {
		return plainRecord(cron)
	}
	// Someone else has written the status since.
	if last := cron.Status.LastScheduleTime; last != nil && last.Unix() != stored.Last {
		return plainRecord(cron)
	}
	return stored.Spans
}

func (r record) valid() bool {
	for i, s := range r {
		if s.From > s.To || i > 0 && r[i-1].To >= s.From {
			return false
		}
	}
	return len(r) > 0 && len(r) <= maxSpans
}

// store takes a CronJob that has its new status.
func (r record) store(cron *batchv1.CronJob) {
	delete(cron.Annotations, recordAnnotation)
	if !slices.Equal(r, plainRecord(cron)) {
		stored := storedRecord{UID: cron.UID, Spans: r}
		if last := cron.Status.LastScheduleTime; last != nil {
			stored.Last = last.Unix()
		}
		// Numbers always encode.
		encoded, _ := json.Marshal(stored)
		metav1.SetMetaDataAnnotation(&cron.ObjectMeta, recordAnnotation, string(encoded))
	}
}

// before is the index of the last span that begins by a time, or -1.
func (r record) before(at time.Time) int {
	if later := slices.IndexFunc(r, func(s span) bool { return s.From > at.Unix() }); later >= 0 {
		return later - 1
	}
	return len(r) - 1
}

func (r record) covers(at time.Time) bool {
	i := r.before(at)
	return i >= 0 && at.Unix() <= r[i].To
}

// reaching returns a record that begins by now. The clock may have been ahead when the CronJob was created.
func (r record) reaching(now time.Time) record {
	if r.before(now) >= 0 {
		return r
	}
	return r.insert(0, now)
}

// doneUntil is the time after which runs are still to start. It is ahead of a clock that has been set back over runs.
func (r record) doneUntil(now time.Time) time.Time { return time.Unix(r[r.before(now)].To, 0) }

// with adds a run that is not covered.
func (r record) with(run time.Time, times schedule.Times) record {
	i := r.before(run)
	if i < 0 || times.Next(time.Unix(r[i].To, 0)).Before(run) {
		return r.insert(i+1, run)
	}
	extended := slices.Clone(r)
	extended[i].To = run.Unix()
	return extended
}

// insert makes space by closing the shortest gap. That can never double a run, and the gap of a wrong clock is mostly long.
func (r record) insert(at int, second time.Time) record {
	r = slices.Clone(r)
	if len(r) == maxSpans {
		// The gap in which the new span lies must stay.
		shortest := -1
		for i := range len(r) - 1 {
			if i != at-1 && (shortest < 0 || r[i+1].From-r[i].To < r[shortest+1].From-r[shortest].To) {
				shortest = i
			}
		}
		r[shortest].To = r[shortest+1].To
		r = slices.Delete(r, shortest+1, shortest+2)
		if shortest < at {
			at--
		}
	}
	return slices.Insert(r, at, span{second.Unix(), second.Unix()})
}
