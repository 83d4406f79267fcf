package probe

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

// firstResult probes whenever that is due, and returns the first decisive result and its time.
func firstResult(tally Tally, probe *v1.Probe, passes func(time.Duration) bool) (bool, time.Duration) {
	started := time.Unix(1000, 0)
	for {
		now, decisive := tally.Due(probe, started), false
		passed := passes(now.Sub(started))
		tally, decisive = tally.Add(probe, passed, started, now)
		if decisive {
			return passed, now.Sub(started)
		}
	}
}

func TestResults(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for name, c := range map[string]struct {
		eager, kills     bool
		delay, successes int32
		upAfter          time.Duration
		want             bool
		at               time.Duration
	}{
		"up at once":                         {successes: 1, want: true, at: 0},
		"the initial delay holds":            {eager: true, delay: 5, successes: 1, want: true, at: 5 * s},
		"up soon":                            {successes: 1, upAfter: 100 * ms, want: true, at: 10 * s},
		"up soon, and probed eagerly":        {eager: true, successes: 1, upAfter: 100 * ms, want: true, at: 140 * ms},
		"successes are a period apart":       {eager: true, successes: 2, upAfter: 100 * ms, want: true, at: 10*s + 140*ms},
		"a startup probe gives all its time": {eager: true, kills: true, delay: 5, successes: 1, upAfter: time.Hour, at: 35 * s},
		"a slow starter makes it":            {eager: true, kills: true, successes: 1, upAfter: 25 * s, want: true, at: 30 * s},
		"never up":                           {successes: 1, upAfter: time.Hour, at: 20 * s},
		"eagerness brings no failure ahead":  {eager: true, successes: 1, upAfter: time.Hour, at: 20 * s},
	} {
		probe := &v1.Probe{InitialDelaySeconds: c.delay, PeriodSeconds: 10, SuccessThreshold: c.successes, FailureThreshold: 3}
		if got, at := firstResult(Tally{Eager: c.eager, Kills: c.kills}, probe, func(age time.Duration) bool { return age >= c.upAfter }); got != c.want || at != c.at {
			t.Errorf("%s: got %v at %s, want %v at %s", name, got, at, c.want, c.at)
		}
	}
}
