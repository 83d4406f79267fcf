package schedule

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func timesOf(t *testing.T, text, zoneName string) Times {
	t.Helper()
	parsed, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	zone, err := Zone(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	return Times{Schedule: parsed, Zone: zone, Origin: time.Date(2030, 1, 1, 0, 0, 7, 0, time.UTC)}
}

func TestTheRunsAfterATime(t *testing.T) {
	for _, c := range []struct{ name, schedule, zone, after, want string }{
		{"a run is not after itself", "0 * * * *", "UTC", "2030-01-01T00:00:00Z", "01-01T01:00+00 01-01T02:00+00"},
		{"a day or a weekday", "0 0 13 * fri", "UTC", "2030-01-10T00:00:00Z", "01-11T00:00+00 01-13T00:00+00 01-18T00:00+00"},
		{"a skipped time", "30 2 * * *", "Europe/Berlin", "2030-03-30T12:00:00Z", "03-31T03:00+02 04-01T02:30+02"},
		{"skipped times are one run", "0,30 2,3 * * *", "Europe/Berlin", "2030-03-30T12:00:00Z", "03-31T03:00+02 03-31T03:30+02 04-01T02:00+02"},
		{"a repeated time", "30 2 * * *", "Europe/Berlin", "2030-10-26T12:00:00Z", "10-27T02:30+02 10-28T02:30+01"},
		{"the end of the repeated hour", "0 3 * * *", "Europe/Berlin", "2030-10-26T12:00:00Z", "10-27T03:00+01 10-28T03:00+01"},
		{"every hour, in spring", "30 * * * *", "Europe/Berlin", "2030-03-31T00:00:00Z", "03-31T01:30+01 03-31T03:30+02"},
		{"every hour, in autumn", "30 * * * *", "Europe/Berlin", "2030-10-27T00:00:00Z", "10-27T02:30+02 10-27T02:30+01 10-27T03:30+01"},
		{"a skipped midnight", "@daily", "America/Havana", "2027-03-13T12:00:00Z", "03-14T01:00-04 03-15T00:00-04"},
		{"a skipped day", "0 12 * * *", "Pacific/Apia", "2011-12-29T23:00:00Z", "12-31T00:00+14 12-31T12:00+14"},
		{"the last day of a leap year", "0 12 * * *", "Europe/Berlin", "2040-12-30T12:00:00Z", "12-31T12:00+01 01-01T12:00+01"},
		{"an interval", "@every 90m", "UTC", "2030-01-01T02:00:00Z", "01-01T03:00+00 01-01T04:30+00"},
		{"an interval, before its origin", "@every 90m", "UTC", "2029-12-31T22:00:00Z", "12-31T22:30+00 01-01T00:00+00"},
		{"too short an interval", "@every 1s", "UTC", "2030-01-01T00:00:07Z", "01-01T00:01+00 01-01T00:02+00"},
		{"no such day", "0 0 30 2 *", "Europe/Berlin", "2030-01-01T00:00:00Z", "01-01T00:00+00"},
	} {
		times := timesOf(t, c.schedule, c.zone)
		at, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for range strings.Fields(c.want) {
			at = times.Next(at)
			got = append(got, at.Format("01-02T15:04-07"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestADailyScheduleRunsOnceOnEachDay(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kathmandu"} {
		for _, text := range []string{"0 0 * * *", "30 1 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "30 23 * * *"} {
			times := timesOf(t, text, zone)
			run := times.Next(time.Date(2039, 12, 1, 0, 0, 0, 0, time.UTC))
			for range 400 {
				next := times.Next(run)
				year, month, day := run.Date()
				if want := time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC); next.Format(time.DateOnly) != want.Format(time.DateOnly) {
					t.Fatalf("%q in %s: %s follows %s", text, zone, next, run)
				}
				run = next
			}
		}
	}
}

func TestTheLatestRunIsTheLastThatNextReaches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, text := range []string{"*/7 * * * *", "30 2 * * *", "0,30 1-3 * * sun", "@every 47m", "0 0 30 2 *"} {
		times := timesOf(t, text, "Europe/Berlin")
		for range 40 {
			change := []time.Time{time.Date(2030, 3, 31, 1, 0, 0, 0, time.UTC), time.Date(2030, 10, 27, 1, 0, 0, 0, time.UTC)}[random.IntN(2)]
			after := change.Add(-time.Duration(random.IntN(300)) * time.Minute)
			until := change.Add(time.Duration(random.IntN(6)-2)*30*time.Minute + time.Duration(random.IntN(3)-1)*time.Millisecond)
			var want time.Time
			for run := times.Next(after); !run.IsZero() && !run.After(until); run = times.Next(run) {
				want = run
			}
			if got := times.Latest(after, until); !got.Equal(want) {
				t.Fatalf("%q from %s to %s: got %s, want %s", text, after, until, got, want)
			}
		}
	}
}

// To count these four billion runs would take hours.
func TestMissedRunsAreNotCounted(t *testing.T) {
	until := time.Date(9000, 1, 1, 0, 0, 30, 0, time.UTC)
	if got := timesOf(t, "* * * * *", "Europe/Berlin").Latest(time.Unix(0, 0), until); !got.Equal(until.Truncate(time.Minute)) {
		t.Errorf("got %s", got)
	}
}

func TestWhatIsNoScheduleOrZoneIsRefused(t *testing.T) {
	for _, text := range []string{"", " ", "TZ=", "CRON_TZ=UTC @daily", "@every", "@every never", "*/0 * * * *", "5-1 * * * *", strings.Repeat("1,", 600) + "1 * * * *"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("the schedule %.40q is accepted", text)
		}
	}
	for _, name := range []string{"", "Local", "local", "localtime", "./UTC", "../UTC", "/etc/passwd", "Europe", "Europe//Berlin"} {
		if _, err := Zone(name); err == nil {
			t.Errorf("the zone %q is accepted", name)
		}
	}
}
