package schedule

import (
	"time"
)

const (
	everyHour = 1<<24 - 1
	// MinInterval is the shortest time between two runs, whose Jobs are named after their minute.
	MinInterval = time.Minute
)

// Times are the runs of one CronJob.
//
// Where daylight saving moves the clock, a schedule that names hours runs once for each time on it: at the end of a gap for those
// that the gap skips, and the first time round for those that repeat. One for every hour follows the clock.
type Times struct {
	Schedule
	Zone *time.Location
	// Origin is where an interval counts from.
	Origin time.Time
}

// Next returns the first run that is later than a time, or zero if there is none within five years.
func (t Times) Next(after time.Time) time.Time {
	if t.fields == nil {
		step := int64(max(t.every, MinInterval) / time.Second)
		sinceLast := ((after.Unix()-t.Origin.Unix())%step + step) % step
		return time.Unix(after.Unix()-sinceLast+step, 0).In(t.Zone)
	}
	// The library's search is right only where the offset from UTC is fixed, so each such period is searched alone.
	fields := *t.fields
	fields.Location = time.UTC
	namesHours := fields.Hour&everyHour != everyHour
	for from := after.Truncate(time.Second).Add(time.Second); ; {
		p := periodAt(from.In(t.Zone))
		shown := from.Add(p.offset)
		if namesHours && p.jump < 0 && from.Before(p.start.Add(-p.jump)) {
			shown = p.start.Add(p.offset - p.jump)
		}
		if namesHours && p.jump > 0 && from.Equal(p.start) {
			shown = shown.Add(-p.jump)
		}
		match := fields.Next(shown.UTC().Add(-time.Second))
		if match.IsZero() {
			return match
		}
		run := match.Add(-p.offset)
		if run.Before(from) {
			run = from
		}
		if p.end.IsZero() || run.Before(p.end) {
			return run.In(t.Zone)
		}
		from = p.end
	}
}

// period is a stretch of time with one offset from UTC. jump is by how much the clock was moved at its start.
type period struct {
	start, end   time.Time
	offset, jump time.Duration
}

func periodAt(at time.Time) (p period) {
	offsetAt := func(at time.Time) time.Duration {
		_, seconds := at.Zone()
		return time.Duration(seconds) * time.Second
	}
	p.offset = offsetAt(at)
	p.start, p.end = at.ZoneBounds()
	if !p.start.IsZero() {
		p.jump = p.offset - offsetAt(p.start.Add(-time.Second))
	}
	// Where it goes by a zone's yearly rule, the library ends a leap year a day early.
	if !p.end.IsZero() && !p.end.After(at) {
		p.end = at.Add(time.Hour)
	}
	return p
}

// Latest returns the last run that is later than after and not later than until, or zero. It bisects, so missed runs cost nothing.
func (t Times) Latest(after, until time.Time) time.Time {
	hasRunAfter := func(second int64) bool {
		next := t.Next(time.Unix(second, 0))
		return !next.IsZero() && !next.After(until)
	}
	low, high := after.Unix(), until.Unix()
	if !hasRunAfter(low) {
		return time.Time{}
	}
	for high-low > 1 {
		if middle := low + (high-low)/2; hasRunAfter(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return time.Unix(high, 0).In(t.Zone)
}
